package move

import (
	"cmp"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// global is the step for a VIP that the leader of kube-vip's global election announces. That Lease is never written:
// the leader would drop every VIP. So only the agents can place it, and all that is left to do is to give it to them.
func (f Facts) global() Step {
	holder, decision := f.at.Holder, f.Group.Decision
	first := holder
	if !decision.Of(holder).Able {
		first = decision.Target
	}
	rival := f.unfencedRival(first)
	switch {
	case len(f.Addresses) == 0 && !f.Group.Guest:
		return f.unserved()
	case !f.Topology.HasAgents():
		return f.electionOff(f.WhyNoAgent("any node"))
	case first == "" && len(f.Group.Rules) > 0 && holder == "":
		return f.unheld()
	case first == "" && f.Topology.Agent(holder) == nil:
		return f.electionOff(f.WhyNoAgent(cmp.Or(holder, "any node")))
	case first == "":
		return f.failingOver(holder, "", "")
	case f.WhyNoAgent(first) != "":
		return f.electionOff(f.WhyNoAgent(first))
	case rival != nil:
		return f.electionOff(f.whyNoFence(rival.Node(f.Topology)) + ", where kube-vip has the address").until(f.expiry(rival))
	}
	step := wait(Moving, "is about to be announced by the agent on %s", first)
	switch {
	case f.Inactive != "":
		return wait(Stuck, "is left to kube-vip's leader: %s", f.Inactive)
	case f.Group.Guest:
		return wait(Stuck, "is left to kube-vip's leader: %s", f.Group.Pinned)
	case f.ReadOnly || !f.Leads() || f.Assignment == nil:
		return step
	case first == holder && f.agentsCanMove(holder, f.rightfulNode()) && f.unfencedRival(f.rightfulNode()) == nil:
		return f.handOverByAgent(holder, f.rightfulNode())
	case first == holder:
		return f.assignByAgent(step, first, "", "")
	}
	kind, reason := record.Kind(""), decision.Of(holder).Reason
	if holder != "" {
		step, kind = f.failingOver(holder, first, reason), record.Failover
	}
	if probing, goAhead := f.probeTarget(step, record.Failover, holder, first); !goAhead {
		return probing
	}
	return f.assignByAgent(step, first, kind, reason)
}

// rightfulNode is the one to take the VIP to from an able leader, or "". It returns to where it was before the agents
// left it to kube-vip: no node has failed, so that is no failback.
func (f Facts) rightfulNode() string {
	decision, settled := f.Group.Decision, f.Lease.Record.Settled
	node := decision.Target
	if settled.Policy == f.policyDigest() && !decision.Of(settled.Node).Unwanted {
		node = settled.Node
	}
	if decision.Target == f.at.Holder || node == f.at.Holder || !decision.Of(node).Able {
		return ""
	}
	return node
}

// electionOff is the step while neither kube-vip nor the agents can place the VIP.
func (f Facts) electionOff(whyNoAgent string) Step {
	why := "kube-vip runs without per-Service election, and " + whyNoAgent
	cure := ElectionCure(f.Topology.Fleet)
	if f.Topology.Fences(f.at.Holder) {
		cure = electPerService(f.Topology.Fleet) // the agents run, and are not enough
	}
	return wait(ElectionOff, "cannot be placed, because %s. %s", why, cure).
		warn(reasonElectionOff, "", "This VIP cannot be placed: %s. %s", why, cure)
}

// ElectionCure says what to do about ElectionOff, in whole sentences but for the last full stop.
func ElectionCure(fleet *kubevip.Fleet) string {
	if fleet.Like("").WhyOnlyItAnnounces() != "" {
		return electPerService(fleet)
	}
	return "Have an agent run on every node (the chart's agent.enabled), which needs no change to kube-vip. Or else: " +
		electPerService(fleet)
}

func electPerService(fleet *kubevip.Fleet) string {
	return "Turn per-Service election on. Until kube-vip's leader has restarted a VIP can be on two nodes, so " +
		"restart the leader last, and soon. To do so, " + fleet.Like("").HowToElectPerService()
}
