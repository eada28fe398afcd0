package move

import (
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file is what the network check and the service check add to the steps, beside the ranking.

// trailsInChecks reports whether a node gets no answer in a check that another candidate passes. That is too little to
// take a VIP away, and enough not to send one there.
func (p assignmentPlanner) trailsInChecks(node string) bool {
	candidates, network := p.Assignment.Spec.CandidateNodes(), p.NetworkCheck(node)
	reachesItsGateway := func(other string) bool {
		check := p.NetworkCheck(other)
		return check.Route() == network.Route() && check.Result.Succeeds()
	}
	servesAndDoubtsIt := func(other string) bool {
		return p.doubts(other, node) && p.ChecksBy(node).ResultOn(other).Succeeds()
	}
	missesNetwork := network.Result.Misses() && slices.ContainsFunc(candidates, reachesItsGateway)
	missesServices := !p.isSeenServing(node, candidates) && slices.ContainsFunc(candidates, servesAndDoubtsIt)
	return missesNetwork || missesServices
}

func (p assignmentPlanner) doubts(reporter, node string) bool {
	return p.ChecksBy(reporter).Doubts(node, p.Group.Lead.Namespace)
}

func (p assignmentPlanner) isSeenServing(node string, reporters []string) bool {
	return slices.ContainsFunc(reporters, func(other string) bool { return p.ChecksBy(other).ResultOn(node).Succeeds() })
}

// awaitedReporters returns the agents that are to see the target of a planned move serve, if none has yet. Only a VIP
// that its holder is known to serve waits for that.
func (p assignmentPlanner) awaitedReporters(holder, target string) (reporters []string) {
	if p.Outcome(holder) != record.Accepted {
		return nil
	}
	check := assignment.ServiceCheck(p.View, holder)
	if !check.Lists(holder) || !check.Lists(target) {
		return nil
	}
	for _, listed := range check.Nodes {
		// During an upgrade some agents run no checks yet.
		if listed.Node != target && !p.ChecksBy(listed.Node).IsZero() {
			reporters = append(reporters, listed.Node)
		}
	}
	if p.isSeenServing(target, reporters) {
		return nil
	}
	return reporters
}

// missesChecks reports whether the target of a planned move has been tried, and is not fit to take the VIP.
func (p assignmentPlanner) missesChecks(holder, target string) bool {
	doubtsTarget := func(reporter string) bool { return p.doubts(reporter, target) }
	return p.trailsInChecks(target) || slices.ContainsFunc(p.awaitedReporters(holder, target), doubtsTarget)
}

// wayOut returns the best node for a VIP that is to leave its holder, passing over those that miss a check.
func (p assignmentPlanner) wayOut(holder, target string) string {
	if !p.missesChecks(holder, target) {
		return target
	}
	for _, node := range p.Memory.better {
		if !p.missesChecks(holder, node.name) {
			return node.name
		}
	}
	return target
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
