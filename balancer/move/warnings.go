package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

func (f Facts) warnOfPlacement(step Step) Step {
	if unmatched := f.Topology.Nodes.Unmatched(f.Group.Lead.Policy.Priority); len(unmatched) > 0 {
		step = step.warn(ReasonUnknownNode, "", "%s", unmatched)
	}
	for _, service := range f.Services {
		if service.Fault.Key != "" {
			step = step.warn(string(snapshot.InvalidAnnotation), "", "An annotation of Service %s does not parse, and is "+
				"ignored: %s", service.Name, service.Fault)
		}
	}
	switch decision := f.Group.Decision; {
	case decision.IsBarred() && !f.starting():
		return step.warn(reasonNoAllowedNode, "", "The VIP stays down, because no node that is able meets %s: %s.",
			placement.DescribeRules(f.Group.Rules), summarise(decision.Ranking()))
	case step.State == ElectionOff:
	case f.Group.Guest && f.ByAgent && !f.Group.Serves(f.at.Holder):
		return step.warn(reasonSharedAddress, f.at.Holder, "The VIP is on %s, where this Service has no pod: %s.",
			f.at.Holder, f.Group.Pinned)
	case f.Group.Guest:
	case f.starting():
		return step.until(f.startedBy())
	case decision.Target == "":
		return step.warn(reasonNoAbleNode, "", "No node is able to hold the VIP, so it is left to kube-vip: %s.",
			summarise(decision.Ranking()))
	case !decision.Of(decision.Target).Listed && f.Group.ManualMove == nil:
		return step.warn(reasonUnlistedNode, decision.Target,
			"The VIP goes to %s, which %s does not list, because no listed node can take it.",
			decision.Target, PrioritySetting(f.Group.Lead.Policy))
	}
	return step
}

func (f Facts) warnOfKubeVip(step Step) Step {
	if f.Lease == nil {
		return step
	}
	for _, node := range slices.Sorted(maps.Keys(f.Lease.Record.BackOffs)) {
		if pod := f.Topology.Fleet.On(node); pod.NeverCompetesAgain() &&
			f.Group.Decision.Of(node).Reason == placement.StoppedCompeting {
			step = step.warn(reasonKubeVipFault, node, "Node %s cannot take this VIP again: kube-vip %s never competes "+
				"for a Lease that it lost. Upgrade kube-vip. To restart it, %s", node, pod.Version, pod.HowToRestart())
		}
	}
	return step
}

// summarise lists the reasons of a ranking, each with its first few nodes.
func summarise(ranking []placement.Verdict) string {
	nodes := map[placement.Reason][]string{}
	for _, verdict := range ranking {
		nodes[verdict.Reason] = append(nodes[verdict.Reason], verdict.Node)
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		slices.Sort(nodes[reason])
		parts = append(parts, fmt.Sprintf("%s (%s)", reason, notice.Few(nodes[reason])))
	}
	return cmp.Or(strings.Join(parts, ", "), "the cluster has no nodes")
}

func (f Facts) warnOfAgents(step Step) Step {
	holder := f.at.Holder
	if f.agentIsLost(holder) && f.renewedBy(holder) {
		step = step.warn(reasonAgentLost, holder, "The agent on %s has stopped reporting, so kube-vip announces the VIP "+
			"and a move off that node takes seconds. Look at the agent's pod there.", holder)
	}
	if agent := f.Topology.Agent(holder); agent != nil && agent.CannotFence != "" && !f.leaseless {
		step = step.warn(reasonCannotFence, holder, "The agent on %s cannot fence (%s), so a move off that node is "+
			"timed, and resets connections.", holder, agent.CannotFence)
	}
	if f.at.ByAgent && f.follows && f.Lease.Record.BackOffs[holder].Reason == placement.FailedPickup {
		step = step.warn(string(placement.FailedPickup), holder, "kube-vip on %s did not pick the Lease up. The agent "+
			"there goes on announcing the VIP. Check the log of pod %s.", holder, f.Topology.Fleet.On(holder).Pod)
	}
	for _, node := range slices.Sorted(maps.Keys(f.Reports)) {
		if f.Reports[node].HolderUnheard {
			step = step.warn(reasonHolderUnheard, node, "The standby %s has never heard %s, and so would not take over. "+
				"Check that the two share the VIP's network.", node, holder)
		}
	}
	return step
}
