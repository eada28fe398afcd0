package move

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// This file decides whether the agents announce a VIP, or kube-vip does.

// leases returns each Lease through which a kube-vip may have the address.
func (f Facts) leases() []*snapshot.Lease {
	leases := []*snapshot.Lease{f.Leader}
	if !f.Topology.Fleet.Only(kubevip.Global) {
		leases = append(append(leases, f.Lease), f.OtherLeases...)
	}
	return slices.DeleteFunc(leases, func(lease *snapshot.Lease) bool {
		// A leader without a pod of the Service cannot serve it, so nothing is gained by leaving the VIP to it.
		return lease == nil || lease.Phase != snapshot.Held || lease == f.Leader && !f.Group.Serves(lease.Node(f.Topology))
	})
}

// isRenewed reports whether a Lease's holder has just shown that it lives.
func (f Facts) isRenewed(lease *snapshot.Lease) bool {
	return lease.SawChange && f.Now.Before(lease.Since.Add(f.Timings(lease.Node(f.Topology)).RenewalWindow()))
}

// renewedBy reports whether a node's kube-vip has the address, and has just shown that it lives.
func (f Facts) renewedBy(node string) bool {
	return slices.ContainsFunc(f.leases(), func(lease *snapshot.Lease) bool {
		return lease.Node(f.Topology) == node && f.isRenewed(lease)
	})
}

// unfencedRival returns the Lease of a kube-vip on another node that may be announcing the address, or nil.
func (f Facts) unfencedRival(holder string) *snapshot.Lease {
	for _, lease := range f.leases() {
		node := lease.Node(f.Topology)
		mayLive := f.isRenewed(lease) || !f.isUnreachable(node) && f.Now.Before(f.expiry(lease))
		if node != holder && !f.Topology.Fences(node) && mayLive {
			return lease
		}
	}
	return nil
}

func (f Facts) expiry(lease *snapshot.Lease) time.Time {
	return later(lease.Since, f.APITroubleAt).Add(f.Timings(lease.Node(f.Topology)).Duration)
}

// mustFallBack reports whether the holder's agent cannot announce, or a kube-vip that cannot be fenced does.
func (f Facts) mustFallBack(holder string) bool {
	for _, lease := range f.leases() {
		other := lease.Node(f.Topology)
		unfenced := !f.Topology.Fences(other) && !f.Now.Before(f.agentDue(lease))
		if other != holder && f.isRenewed(lease) && (unfenced || f.Topology.StoodDown(holder)) {
			return true
		}
	}
	return f.WhyNoAgent(holder) != "" && (f.Topology.Agent(holder) != nil || f.renewedBy(holder) || !f.follows)
}

// agentDue is when the lost agent of a node that has won a Lease should have spoken again, or zero.
// After an outage its kube-vip may be the first to reach the API server, while its fence has held throughout.
// A Lease that we opened to all shows no such outage.
func (f Facts) agentDue(lease *snapshot.Lease) time.Time {
	if !f.agentIsLost(lease.Node(f.Topology)) || !lease.SawTakeover || lease.Record.Move.Kind == record.Release {
		return time.Time{}
	}
	return lease.HeldSince.Add(record.HeartbeatPeriod)
}

// whyNoFence says why a node cannot be kept silent, or returns "".
func (f Facts) whyNoFence(node string) string {
	switch agent := f.Topology.Agent(node); {
	case agent == nil:
		return "no agent runs on " + cmp.Or(node, "its node")
	case agent.CannotFence != "":
		return "the agent on " + node + " cannot fence"
	case agent.StoodDown:
		return "the agent on " + node + " has stood down"
	}
	return ""
}

func (f Facts) agentIsLost(node string) bool {
	_, reported := f.Link(node)
	return reported && f.Topology.Agent(node) == nil
}

// agentIsReady reports whether a node's agent would announce the VIP if it were told to.
func (f Facts) agentIsReady(node string) bool {
	return f.WhyNoAgent(node) == "" && !f.Topology.StoodDown(node)
}

func (f Facts) fallBack(step Step) Step {
	return step.store(assignment.ToKubeVip(f.View, f.Now, f.APITroubleAt))
}

// agentsCanStart reports whether to give the agents a VIP that kube-vip has on holder, and is to hand to target.
func (f Facts) agentsCanStart(holder, target string) bool {
	return !f.ReadOnly && f.Leads() && len(f.Addresses) > 0 && f.at.Holder == holder && !f.at.Unsure &&
		f.Group.Decision.Of(holder).Able && f.agentIsReady(holder) && f.unfencedRival(holder) == nil &&
		(target == "" || f.agentsCanMove(holder, target)) && !f.awaitsBackOff(holder) && !f.awaitsRelease()
}

// awaitsRelease reports whether the node that a timed handover has displaced may still answer, and cannot be fenced.
// The agent's first announcement would make the VIP Ready too soon.
func (f Facts) awaitsRelease() bool {
	return !f.at.Ready && f.at.Kind == record.Handover && !f.Topology.Fences(f.at.From)
}

// awaitsBackOff reports whether a node is passed over that only kube-vip could move the VIP to. Under the agents
// no back-off counts, so they would give the VIP back at once.
func (f Facts) awaitsBackOff(holder string) bool {
	for node := range f.Lease.Record.BackOffs {
		if node != holder && isBackOff(f.Group.Decision.Of(node).Reason) && !f.agentsCanMove(holder, node) {
			return true
		}
	}
	return false
}

// formerLetsGo is when the kube-vip that was displaced has dropped the address, if no agent silences it before.
// A holder's agent would take its announcements for a takeover.
func (f Facts) formerLetsGo() time.Time {
	if agent := f.Topology.Agent(f.at.Former); agent == nil || agent.CannotFence == "" {
		return time.Time{}
	}
	return f.Lease.DisplacedAt.Add(f.Timings(f.at.Former).ReleaseDelay())
}
