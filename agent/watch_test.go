package agent

import (
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAfterTheFirstListingOnlyARenewalIsABeat(t *testing.T) {
	renewedAt := func(second int64) any {
		return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: time.Unix(second, 0)}}}
	}
	type leases = store[*coordinationv1.Lease]
	list := func(s *leases, found ...any) error { return s.Replace(found, "") }
	for name, tc := range map[string]struct {
		then  func(*leases) error
		beats int
	}{
		"nothing":                  {func(*leases) error { return nil }, 0},
		"a renewal":                {func(s *leases) error { return s.Update(renewedAt(2)) }, 1},
		"a clock that went back":   {func(s *leases) error { return s.Update(renewedAt(0)) }, 1},
		"another change":           {func(s *leases) error { return s.Update(renewedAt(1)) }, 0},
		"a blanked time":           {func(s *leases) error { return s.Update(&coordinationv1.Lease{}) }, 0},
		"a deletion":               {func(s *leases) error { return s.Delete(renewedAt(1)) }, 0},
		"the same listing":         {func(s *leases) error { return list(s, renewedAt(1)) }, 0},
		"a listing with a renewal": {func(s *leases) error { return list(s, renewedAt(2)) }, 1},
	} {
		beats := 0
		s := renewals(func() { beats++ })
		if err := errors.Join(list(s, renewedAt(1)), tc.then(s)); err != nil || beats != tc.beats {
			t.Errorf("%s: got %d beats and %v, want %d", name, beats, err, tc.beats)
		}
	}
}
