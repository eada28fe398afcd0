package move

import (
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// follow brings the Lease to the holder, so that kube-vip is on the right node if the agents go.
// No client waits for it.
func (f Facts) follow(holder string, step Step) Step {
	if !f.follows || f.ReadOnly {
		return step
	}
	node, next := f.Lease.Node(f.Topology), f.nextRecord()
	_, failedBefore := next.BackOffs[holder]
	switch retryAt := f.Lease.BackOffEnd(holder); {
	case f.Lease.Phase == snapshot.Held && (node == holder || node == ""):
		return step
	case f.Lease.Phase == snapshot.Held && f.mayAnnounceUnfenced(node):
		// Displaced, it would go on announcing for its renew deadline, and draw the VIP to a node that is about to drop it.
		return step.until(f.Lease.Since.Add(f.Timings(node).RenewalWindow())).orRenewal()
	case f.Lease.Phase == snapshot.Assigned && node == holder:
		if due := f.silentSince().Add(f.Timings(holder).PickupWindow()); f.Now.Before(due) {
			return step.until(due)
		}
		// Some kube-vip should have the Lease, even one that is fenced.
		next = f.newMove(record.Release, placement.FailedPickup, holder, "")
		f.backOff(next, holder, placement.FailedPickup)
		return step.write(next, "", 1)
	case failedBefore && (retryAt.IsZero() || f.Now.Before(retryAt)):
		return step.until(retryAt)
	case f.Lease.Phase == snapshot.Held && !f.agentRenewedAfter(holder, f.Lease.HeldSince):
		// That kube-vip may have won because the holder is gone, and is then all that the VIP has left.
		return step.until(f.Now.Add(heartbeatPoll))
	}
	return f.assign(step, f.settle(f.newMove(record.Follow, placement.NotHolder, node, holder)))
}

// mayAnnounceUnfenced reports whether the Lease's holder lacks a fence, and has yet to miss a renewal.
func (f Facts) mayAnnounceUnfenced(node string) bool {
	isAllowed := f.Group.Decision.BrokenRule(node) == nil
	return isAllowed && !f.Topology.Fences(node) && f.Now.Before(f.Lease.Since.Add(f.Timings(node).RenewalWindow()))
}
