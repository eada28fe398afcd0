package move

import (
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// follow brings the Lease to the holder, so that kube-vip is on the right node if the agents go.
// No client waits for it.
func (p assignmentPlanner) follow(holder string, step Step) Step {
	if !p.follows || p.ReadOnly {
		return step
	}
	node, next := p.Lease.Node(p.Topology), p.nextRecord()
	_, failedBefore := next.BackOffs[holder]
	switch retryAt := p.Lease.BackOffEnd(holder); {
	case p.Lease.Phase == snapshot.Held && (node == holder || node == ""):
		return step
	case p.Lease.Phase == snapshot.Held && p.mayAnnounceUnfenced(node):
		// Displaced, it would go on announcing for its renew deadline, and draw the VIP to a node that is about to drop it.
		return step.until(p.Lease.Since.Add(p.Timings(node).RenewalWindow())).orRenewal()
	case p.Lease.Phase == snapshot.Assigned && node == holder:
		if due := p.silentSince().Add(p.Timings(holder).PickupWindow()); p.Now.Before(due) {
			return step.until(due)
		}
		// Some kube-vip should have the Lease, even one that is fenced.
		next = p.newMove(record.Release, placement.FailedPickup, holder, "")
		p.backOff(next, holder, placement.FailedPickup)
		return step.write(next, "", 1)
	case failedBefore && (retryAt.IsZero() || p.Now.Before(retryAt)):
		return step.until(retryAt)
	case p.Lease.Phase == snapshot.Held && !p.agentRenewedAfter(holder, p.Lease.HeldSince):
		// That kube-vip may have won because the holder is gone, and is then all that the VIP has left.
		return step.until(p.Now.Add(heartbeatPoll))
	}
	return p.assign(step, p.settle(p.newMove(record.Follow, placement.NotHolder, node, holder)))
}

// mayAnnounceUnfenced reports whether the Lease's holder lacks a fence, and has yet to miss a renewal.
func (p assignmentPlanner) mayAnnounceUnfenced(node string) bool {
	isAllowed := p.Group.Decision.BrokenRule(node) == nil
	return isAllowed && !p.Topology.Fences(node) && p.Now.Before(p.Lease.Since.Add(p.Timings(node).RenewalWindow()))
}
