package move

import (
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file is what the network check and the service check add to the steps, beside the ranking.

// trailsInChecks reports whether a node has begun to miss a check that another candidate passes. That is too little to
// take a VIP away, and enough not to send one there.
func (p assignmentPlanner) trailsInChecks(node string) bool {
	return slices.ContainsFunc(p.Assignment.Spec.CandidateNodes(), func(other string) bool {
		missesNetwork := p.NetworkCheck(node).Result.Misses() && p.NetworkCheck(other).Result.Succeeds()
		missesServices := p.ChecksBy(other).ResultOn(node).Misses() && p.ChecksBy(node).ResultOn(other).Succeeds()
		return missesNetwork || missesServices
	})
}

// awaitsServiceCheck reports whether the holder is known to serve the VIP, and no agent has seen the target serve.
func (p assignmentPlanner) awaitsServiceCheck(holder, target string) bool {
	if p.Outcome(holder) != record.Accepted {
		return false
	}
	check := assignment.ServiceCheck(p.View, holder)
	seesItServe := func(other v1alpha1.CheckingNode) bool { return p.ChecksBy(other.Node).ResultOn(target).Succeeds() }
	return check.Lists(holder) && check.Lists(target) && !slices.ContainsFunc(check.Nodes, seesItServe)
}

// explainOutage says that a VIP is not served, unless it is on its way to another node.
func (f Facts) explainOutage(step Step) Step {
	holder := f.at.Holder
	outage := assignment.OutageOn(f.View, holder, f.Now)
	switch {
	case step.State == Moving:
		return step
	case outage.Reason == "" && f.Outcome(holder) == record.DroppedEverywhere:
		return step.warn(ReasonCheckUnanswered, holder, "No node answers the service check for this VIP any more. "+
			"Either its pods hang, or a NetworkPolicy or a firewall has begun to block the nodes' addresses.")
	case outage.Reason == "":
		return step
	}
	why := fmt.Sprintf("is on %s and is not served: %s", holder, assignment.DescribeOutage(outage.Reason, holder))
	if step.State.IsAtRest() {
		step.State, step.Reason = NotServed, why
	}
	return step.warn(ReasonNotServed, holder, "The VIP %s.", why)
}

func (f Facts) warnOfConflicts(step Step) Step {
	if mac := f.ConflictingHost(); mac != "" {
		step = step.warn(ReasonAddressConflict, "", "The VIP's address is also in use by %s. Take it off that host, "+
			"or give the Service another address.", f.Topology.HostWith(mac))
	}
	if conflict := f.Group.PortConflict; conflict.Address.IsValid() {
		step = step.warn(ReasonAddressConflict, "", "Services %s and %s both have port %s on %s, and only one of them "+
			"is served. Give one of them another port or address.", conflict.Older, conflict.Newer, conflict.Port,
			conflict.Address)
	}
	return step
}
