package move

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file plans the VIPAssignment of a VIP that the agents announce.

const (
	// heartbeatPoll is how soon to ask again whether an agent has renewed its Lease.
	heartbeatPoll = 250 * time.Millisecond
	// rivalPoll is how often to see whether a kube-vip that cannot be fenced has renewed its Lease.
	rivalPoll = time.Second
	// mostTargets is how many nodes a failover looks at for one whose agent answers.
	mostTargets = 4
)

// byAgent is the step for a VIP that the agents announce. The assignment moves it, and the Lease follows.
func (f Facts) byAgent() Step {
	if !f.Leads() {
		return f.settled(f.at.Holder)
	}
	holder := f.Assignment.Spec.Holder
	verdict := f.Group.Decision.Of(holder)
	if step, differs := f.followWire(verdict); differs {
		return step
	}
	if kind, reason := f.agentFailure(verdict); kind != "" {
		return f.failOverByAgent(kind, reason, holder)
	}
	if f.mustFallBack(holder) {
		return f.fallBack(f.settled(holder))
	}
	step, target := f.stayOrLeave(verdict)
	if verdict.Reason == placement.AgentAbsent && f.Group.Decision.Target != "" {
		step = wait(Stuck, "stays on %s, whose agent has stopped reporting, for as long as that node answers for it", holder)
	}
	step = f.follow(holder, step)
	if step.Action != Wait {
		return step
	}
	step = step.orChore(f.keepRecord(holder, step.Failback))
	if step.Action != Wait {
		return step
	}
	if target != "" {
		step = f.handOverByAgent(holder, target)
	}
	if !f.at.Ready {
		step = step.until(later(f.agentDue(holder), f.Now.Add(heartbeatPoll)))
	}
	if f.agentIsLost(holder) || f.unfencedRival(holder) != nil {
		step = step.until(f.Now.Add(rivalPoll))
	}
	return step
}

// agentFailure says whether and why the holder must be replaced at once. Neither a dead kube-vip nor a dead agent is a
// cause by itself: the node may go on answering, and a backup takes over when it stops.
func (f Facts) agentFailure(holder placement.Verdict) (record.Kind, placement.Reason) {
	node := holder.Node
	isSilent := holder.Reason == placement.NodeSilent
	neverAnnounced := !f.at.Ready && f.agentIsLate(node)
	isUnwatched := f.agentIsLost(node) && !f.renewedBy(node) && !f.aBackupHears(node)
	isCutOffUnwatched := f.Reports[node].CutOff && !f.aBackupHears(node)
	switch {
	case isSilent && f.isUnreachable(node):
		return record.EarlyFailover, holder.Reason
	case isSilent && f.agentIsLost(node):
		return record.Failover, holder.Reason
	case !holder.Able && !isSilent && holder.Reason != placement.AgentAbsent:
		return record.Failover, holder.Reason
	case (neverAnnounced || isUnwatched) && f.isPromptTarget(f.failoverTarget(node)) && !f.renewedUnfenced(node):
		return record.Failover, placement.AgentAbsent
	case isCutOffUnwatched && f.wouldBeHeardInstead(node):
		return record.Failover, placement.NodeSilent
	}
	return "", ""
}

// wouldBeHeardInstead reports whether the next node reaches the network, and has listened for the holder in vain.
func (f Facts) wouldBeHeardInstead(holder string) bool {
	target := f.failoverTarget(holder)
	return f.isPromptTarget(target) && f.Reports[target].HolderUnheard && f.agentsCanMove(holder, target)
}

// aBackupHears reports whether an agent would notice that the holder has stopped answering.
func (f Facts) aBackupHears(holder string) bool {
	return slices.ContainsFunc(f.Assignment.Spec.CandidateNodes(), func(node string) bool {
		return node != holder && f.Topology.Agent(node) != nil && !f.Reports[node].HolderUnheard
	})
}

// agentsCanMove reports whether the target's agent can announce the VIP without a fight.
func (f Facts) agentsCanMove(from, to string) bool {
	gone := !f.IsAlive(from) || f.Topology.Agent(from) == nil
	// A global election leaves no address behind, so only its leader needs a fence.
	keepsSilent := f.Topology.Fences(from) || (gone || f.Topology.Fleet.Only(kubevip.Global)) && !f.renewedBy(from)
	return to != "" && f.WhyNoAgent(to) == "" && keepsSilent
}

// isPromptTarget reports whether a node's agent would announce the VIP at once, and be heard.
func (f Facts) isPromptTarget(node string) bool {
	report := f.Reports[node]
	isDeaf := report.HolderUnheard && f.aBackupHears(f.at.Holder)
	return node != "" && f.WhyNoAgent(node) == "" && !f.agentIsLate(node) && !report.CutOff && !isDeaf
}

// failoverTarget passes over a node whose agent is late or cut off, since the VIP is down meanwhile. It does not pass
// over one that only kube-vip can announce on, so that the priority holds.
func (f Facts) failoverTarget(holder string) string {
	first := f.Group.Decision.TargetWithout(holder)
	if first == "" || f.WhyNoAgent(first) != "" || f.isPromptTarget(first) {
		return first
	}
	others := f.Group.Decision.Best(mostTargets, holder, first)
	if i := slices.IndexFunc(others, f.isPromptTarget); i >= 0 {
		return others[i]
	}
	return first
}

func (f Facts) failOverByAgent(kind record.Kind, reason placement.Reason, holder string) Step {
	target := f.failoverTarget(holder)
	step := f.failingOver(holder, target, reason)
	if !f.agentsCanMove(holder, target) {
		return f.fallBack(step)
	}
	if probing, goAhead := f.probeTarget(step, kind, holder, target); !goAhead {
		return probing
	}
	return f.assignByAgent(step, target, kind, reason)
}

func (f Facts) handOverByAgent(holder, target string) Step {
	reason := f.Group.Decision.Of(holder).Reason
	step, check := f.handingOver(holder, target), Check{Question: AgentLives, From: holder, To: target}
	switch lives, checked := f.Checks[check]; {
	case f.isOffTheVIPsNetwork(holder, target):
		return wait(Stuck, "stays on %s, because %s is not back on the VIP's network", holder, target)
	case !f.agentsCanMove(holder, target) && !f.follows:
		return wait(Stuck, "stays on %s although %s is preferred: %s", holder, target,
			cmp.Or(f.WhyNoAgent(target), f.whyNoFence(holder), f.whyNoFence(target)))
	case !f.agentsCanMove(holder, target) && !f.renewedBy(f.Lease.Node(f.Topology)):
		return step.orRenewal() // no kube-vip may have the address yet
	case !f.agentsCanMove(holder, target):
		return f.fallBack(step)
	case f.Reports[target].Unsure:
		return step
	case !checked:
		return step.ask(check)
	case !lives:
		return step.until(f.Now.Add(heartbeatPoll))
	}
	return f.assignByAgent(step, target, record.Handover, reason)
}

// isOffTheVIPsNetwork reports whether the target of a planned move lacks what the holder or another backup has. On a
// private VLAN no node hears another, and that must not keep every VIP where it is.
func (f Facts) isOffTheVIPsNetwork(holder, target string) bool {
	report := f.Reports[target]
	if report.CutOff && !f.Reports[holder].CutOff {
		return true
	}
	wasTakenOver := f.at.Kind == record.Takeover && f.at.From == target
	return report.HolderUnheard && (wasTakenOver || f.aBackupHears(holder))
}

// assignByAgent with no kind is no move.
func (f Facts) assignByAgent(step Step, holder string, kind record.Kind, reason placement.Reason) Step {
	if kind != "" {
		step.Record = f.newMove(kind, reason, cmp.Or(f.at.Holder, f.at.Former), holder)
	}
	return step.store(assignment.ToAgent(f.View, holder, step.Record.Move, f.Now))
}

func (s Step) store(a *v1alpha1.VIPAssignment) Step {
	s.Action, s.Assignment = WriteAssignment, a
	return s
}
