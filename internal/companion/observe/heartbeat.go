package observe

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const heartbeatPoll = 500 * time.Millisecond

// heartbeat is what is known of the heartbeats of the balancer and the agents. No event tells of their end, which gives
// every VIP back to kube-vip.
type heartbeat struct {
	// last is the reading that is known to be the last beat, or nil.
	last atomic.Pointer[snapshot.Lease]
	// doubted is set when an answer has been withheld for want of that knowledge.
	doubted atomic.Bool

	// troubleAt is when the API server last failed to confirm the silence. Only checkHeartbeat touches it.
	troubleAt time.Time
}

// inDoubt reports whether the agents may still announce a VIP although we hear none of them. It may be this process
// that is cut off, and the agents also hold on for as long as the API server is away.
func (v *VIPs) inDoubt(view snapshot.View) bool {
	doubt := !view.ByAgent && view.Assignment != nil && view.Assignment.Spec.AnnouncedBy == v1alpha1.Agent &&
		v.snapshot.LastSign() != v.heartbeat.last.Load()
	if doubt {
		v.heartbeat.doubted.Store(true)
	}
	return doubt
}

// checkHeartbeat has every VIP looked at again when the heartbeat ends, and when it returns.
func (v *VIPs) checkHeartbeat(ctx context.Context) {
	h, lease := &v.heartbeat, v.snapshot.LastSign()
	switch {
	case lease == h.last.Load():
		return
	case lease != nil && time.Since(lease.Since) < record.AgentGrace:
		// At first sight only another beat, or its absence, tells a wrong clock from a product that has gone.
		if resumed := h.last.Swap(nil) != nil; !resumed && (!lease.SawChange || !h.doubted.Swap(false)) {
			return
		}
	default:
		// Only time in which the API server answers counts.
		if current, _ := v.isCurrent(ctx, lease); !current {
			h.troubleAt = time.Now()
		}
		if time.Since(h.troubleAt) < record.AgentGrace {
			return
		}
		h.last.Store(lease)
	}
	for _, key := range v.snapshot.LeaseKeys() {
		v.announce(key)
	}
}
