package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// editRecord overwrites fields of the record of "web", makes other edits in the same write, and returns the new text.
func (s *site) editRecord(fields map[string]any, edits ...func(*coordinationv1.Lease)) (text string) {
	s.Helper()
	s.Eventually(func() error {
		lease, stored := s.lease("kubevip-web"), map[string]any{}
		s.Must(json.Unmarshal([]byte(lease.Annotations[bed.RecordAnnotation]), &stored))
		maps.Copy(stored, fields)
		edited, err := json.Marshal(stored)
		s.Must(err)
		text = string(edited)
		lease.Annotations[bed.RecordAnnotation] = text
		for _, edit := range edits {
			edit(lease)
		}
		return s.Client.Update(s.Context(), lease)
	})
	return text
}

// release does what kube-vip does when it lets a Lease go.
func release(lease *coordinationv1.Lease) {
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = ptr.To(""), ptr.To[int32](1)
	lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
}

func TestALeaseWithALaterRecordVersionIsNeverWritten(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "manual")
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.setReady("web-n3", true)
	s.getsEvent("web", "FailbackHeld", "stays on n2")

	later := s.editRecord(map[string]any{"v": 2, "future": map[string]any{"field": 1}})
	edited := time.Now()
	untouched := func() error {
		return bedtest.Equal("record", s.lease("kubevip-web").Annotations[bed.RecordAnnotation], later)
	}
	s.Eventually(func() error {
		s.Must(untouched())
		return bedtest.Equal("Warnings", len(s.notes("web", "UnknownRecordVersion")), 1)
	})

	command := s.start("failback web -n " + s.namespace)
	if command.cmd.Wait() == nil {
		t.Errorf("failback succeeded: %s", command.text())
	}
	s.annotate("web", priority, s.name("n1, n3"))
	s.Throughout(3*time.Second, untouched)

	t.Log("kube-vip alone still moves the VIP")
	s.setReady("web-n3", false)
	s.setReady("web-n2", false)
	s.Eventually(s.isOn("web", "n1"))

	s.optOut("web")
	s.Throughout(3*time.Second, untouched)
	s.wroteNoLease(edited)
	events := s.events("web", "UnknownRecordVersion")
	if len(events) != 1 || events[0].Type != corev1.EventTypeWarning || events[0].Series != nil {
		t.Errorf("got %v, want one Warning, once", events)
	}
}

func TestABadRecordIsReplacedAndTheVIPStillFailsOver(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string]map[string]any{
		"negative duration": {"durationSeconds": -5},
		"unknown kind":      {"move": map[string]any{"kind": "Teleport", "reason": "LowerPriority"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := sharedSite(t)
			s.web()
			s.editRecord(fields)
			s.Eventually(func() error {
				if record := s.record("web"); record.DurationSeconds < 0 || record.Move.Kind == "Teleport" {
					return fmt.Errorf("the record is still %+v", record)
				}
				return nil
			})

			t.Log("in a released Lease, only the record tells kube-vip's duration")
			s.Must(s.nodes["n3"].Die())
			s.editRecord(fields, release)
			s.setReady("web-n3", false)
			s.settlesOn("web", "n2")
			s.Must(bedtest.Equal("the recorded duration is valid", s.record("web").DurationSeconds > 0, true))
			s.Must(bedtest.Equal("failed writes", len(s.notes("web", "WriteFailed")), 0))
		})
	}
}
