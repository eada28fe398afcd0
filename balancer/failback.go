package balancer

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// handoverTarget returns the node to hand a working holder's VIP to now, or "".
func (t *turn) handoverTarget(holder string) string {
	decision := t.decision()
	better := decision.Above(holder)
	t.trackBetter(better)
	reason := decision.Of(holder).Reason
	switch {
	case !decision.Of(holder).Able:
		return ""
	case t.Group.Shared() && decision.Target != holder:
		t.warn(reasonSharedAddress, decision.Target, "The address is on both %s and %s, because the Services that share it have a Lease each. Give them one kube-vip.io/leaseName, or restart kube-vip on %s.",
			holder, decision.Target, holder)
		return ""
	case len(better) == 0:
		return ""
	case t.Group.Shared():
		t.warn(reasonSharedAddress, decision.Preferred, "The VIP stays on %s (%s) although %s is preferred: it is shared with another Service, and kube-vip would leave the address behind. It still fails over.",
			holder, reason, decision.Preferred)
		return ""
	}
	target := decision.Target
	if t.IsFailback(holder) {
		target = t.failbackTarget(holder, better)
	}
	if target != "" && t.WouldLeaveNoStandby(holder, target) {
		pod := t.kubeVip(holder)
		t.warn(reasonKubeVipFault, target, "The VIP stays on %s although %s is preferred: kube-vip %s never competes again for a Lease that it lost, so no node would be left to fail over to. Upgrade kube-vip, or restart pod %s to move the VIP.",
			holder, target, pod.Version, pod.Pod)
		return ""
	}
	return target
}

func (t *turn) trackBetter(better []string) {
	var since map[string]time.Time
	for _, node := range better {
		if since == nil {
			since = map[string]time.Time{}
		}
		if since[node] = t.memory.betterSince[node]; since[node].IsZero() {
			since[node] = t.now
		}
	}
	t.memory.betterSince = since
}

func (t *turn) failbackTarget(holder string, better []string) string {
	failback, best := t.Group.Lead.Policy.Failback, better[0]
	if failback.Manual {
		t.inform(reasonFailbackHeld, best, "The VIP stays on %s although %s is preferred, because %s is manual.", holder, best, placement.FailbackKey)
		return ""
	}
	t.awaited = record.Failback{Node: best, At: metav1.NewTime(t.memory.betterSince[best].Add(failback.Delay))}
	if t.reached(t.awaited.At.Time) {
		return best
	}
	// A best node that keeps flapping must not keep the VIP from a steady second best. The doubled delay lets the
	// best win when both recover at about the same time.
	if t.Group.Lead.Policy.Spread == "" {
		for _, node := range better[1:] {
			if t.reached(t.memory.betterSince[node].Add(failback.Delay).Add(failback.Delay)) {
				return node
			}
		}
	}
	return ""
}

// failbackToRecord returns the awaited return if that is news, and far enough off to be worth a write.
func (t *turn) failbackToRecord() record.Failback {
	const worthTelling = 2 * time.Second
	stored, awaited := t.Lease.Record.Failback, t.awaited
	if awaited.At.Sub(t.now) < worthTelling || awaited.Node == stored.Node && awaited.At.Sub(stored.At.Time).Abs() < worthTelling {
		return stored
	}
	return awaited
}
