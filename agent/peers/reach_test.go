package peers

import (
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

func TestANodeMissesOnlyHostsThatItHasHeard(t *testing.T) {
	all, gatewayGone := HeardOnSegment{Peer: true, Gateway: true}, HeardOnSegment{Peer: true, PingedGateway: true}
	for name, tc := range map[string]struct {
		first, then HeardOnSegment
		rounds      int
		want        decide.Reach
	}{
		"a moment of silence":        {all, HeardOnSegment{}, 6, decide.Connected},
		"half of takeoverAfter":      {all, HeardOnSegment{}, 7, decide.Isolated},
		"its only peer dies":         {HeardOnSegment{Peer: true}, HeardOnSegment{}, 100, decide.Connected},
		"a witness goes on":          {all, HeardOnSegment{Witness: true}, 100, decide.Connected},
		"the gateway stops":          {all, gatewayGone, gatewayTries, decide.WithoutGateway},
		"the gateway never answered": {gatewayGone, gatewayGone, 100, decide.Connected},
		"it has never heard anybody": {HeardOnSegment{}, HeardOnSegment{}, 7, decide.Unproven},
		"a stall":                    {all, HeardOnSegment{Peer: true, Stalled: true}, 1, decide.Isolated},
	} {
		d := NewReachDetector(700 * time.Millisecond)
		got, _ := d.Round(tc.first)
		for range tc.rounds {
			got, _ = d.Round(tc.then)
		}
		if after, _ := d.Round(all); got != tc.want || after != decide.Connected {
			t.Errorf("%s: got %v and then %v, want %v", name, got, after, tc.want)
		}
	}
}
