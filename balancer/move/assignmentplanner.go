package move

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// assignmentPlanner moves a VIP by writing its VIPAssignment, which the agents carry out.
type assignmentPlanner struct{ Facts }

func (p assignmentPlanner) next() Step {
	if p.ByAgent {
		return p.announced()
	}
	return p.global()
}

const (
	// heartbeatPoll is how soon to ask again whether an agent has renewed its Lease.
	heartbeatPoll = 250 * time.Millisecond
	// renewalPoll is how often to see whether a late agent, or a kube-vip that cannot be fenced, has renewed its Lease.
	renewalPoll = time.Second
	// mostTargets is how many nodes a failover looks at for one whose agent answers.
	mostTargets = 4
)

// announced is the step for a VIP that the agents announce. The assignment moves it, and the Lease follows.
func (p assignmentPlanner) announced() Step {
	if !p.Leads() {
		return p.settled(p.at.Holder)
	}
	holder := p.Assignment.Spec.Holder
	verdict := p.Group.Decision.Of(holder)
	if step, differs := p.followWire(verdict); differs {
		return step
	}
	if kind, reason := p.failure(verdict); kind != "" {
		return p.failOver(kind, reason, holder)
	}
	if p.mustFallBack(holder) {
		return p.fallBack(p.settled(holder))
	}
	step, target := p.stayOrLeave(verdict)
	if verdict.Reason == placement.AgentAbsent && p.Group.Decision.Target != "" {
		step = wait(Stuck, "stays on %s, whose agent has stopped reporting, for as long as that node answers for it", holder)
	}
	step = p.follow(holder, step)
	if step.Action != Wait {
		return step
	}
	step = step.orChore(p.keepRecord(holder, step.Failback))
	if step.Action != Wait {
		return step
	}
	if target != "" && !p.isFailback(verdict) {
		target = p.wayOut(holder, target)
	}
	if target != "" {
		step = p.handOver(holder, target)
	}
	if !p.at.Ready {
		step = step.until(later(p.announcementDue(holder), p.Now.Add(heartbeatPoll)))
	}
	// A takeover counts only once its agent is no longer late, and a renewal with the same report wakes nobody.
	aReporterIsLate := slices.ContainsFunc(slices.Collect(maps.Keys(p.Reports)), p.agentIsLate)
	if p.agentIsLost(holder) || p.unfencedRival(holder) != nil || aReporterIsLate {
		step = step.until(p.Now.Add(renewalPoll))
	}
	return step
}

// failure says whether and why the holder must be replaced at once. Neither a dead kube-vip nor a dead agent is a
// cause by itself: the node may go on answering, and a backup takes over when it stops.
func (p assignmentPlanner) failure(holder placement.Verdict) (record.Kind, placement.Reason) {
	node := holder.Node
	isSilent := holder.Reason == placement.NodeSilent
	neverAnnounced := !p.at.Ready && !p.Now.Before(p.announcementDue(node))
	isUnwatched := p.agentIsLost(node) && !p.renewedBy(node) && !p.aBackupHears(node)
	isCutOffUnwatched := p.Reports[node].CutOff && !p.aBackupHears(node)
	switch {
	case isSilent && p.isUnreachable(node):
		return record.EarlyFailover, holder.Reason
	case isSilent && p.agentIsLost(node):
		return record.Failover, holder.Reason
	case !holder.Able && !isSilent && holder.Reason != placement.AgentAbsent:
		return record.Failover, holder.Reason
	case (neverAnnounced || isUnwatched) && p.isPromptTarget(p.failoverTarget(node)) && !p.renewedUnfenced(node):
		return record.Failover, placement.AgentAbsent
	case isCutOffUnwatched && p.wouldBeHeardInstead(node):
		return record.Failover, placement.NodeSilent
	}
	return "", ""
}

// announcementDue is when a new holder should have reported that it has announced the VIP. It has a whole heartbeat
// even if its agent looks late, as every agent does after an outage of the network or behind a slow watch.
func (p assignmentPlanner) announcementDue(holder string) time.Time {
	return later(p.agentDue(holder), p.Memory.epochSeenAt.Add(record.HeartbeatPeriod+kubevip.RenewalSlack))
}

// wouldBeHeardInstead reports whether the next node reaches the network, and has listened for the holder in vain.
func (p assignmentPlanner) wouldBeHeardInstead(holder string) bool {
	target := p.failoverTarget(holder)
	return p.isPromptTarget(target) && p.Reports[target].HolderUnheard && p.agentsCanMove(holder, target)
}

// aBackupHears reports whether an agent would notice that the holder has stopped answering.
func (p assignmentPlanner) aBackupHears(holder string) bool {
	return slices.ContainsFunc(p.Assignment.Spec.CandidateNodes(), func(node string) bool {
		return node != holder && p.Topology.Agent(node) != nil && !p.Reports[node].HolderUnheard
	})
}

// isPromptTarget reports whether a node's agent would announce the VIP at once, and be heard.
func (p assignmentPlanner) isPromptTarget(node string) bool {
	report := p.Reports[node]
	isDeaf := report.HolderUnheard && p.aBackupHears(p.at.Holder)
	return node != "" && p.WhyNoAgent(node) == "" && !p.agentIsLate(node) && !report.CutOff && !isDeaf
}

// failoverTarget passes over a node whose agent is late or cut off, or that misses a check, since the VIP is down
// meanwhile. It does not pass over one that only kube-vip can announce on, so that the priority holds.
func (p assignmentPlanner) failoverTarget(holder string) string {
	first := p.Group.Decision.TargetWithout(holder)
	isSound := func(node string) bool { return p.isPromptTarget(node) && !p.trailsInChecks(node) }
	if first == "" || p.WhyNoAgent(first) != "" || isSound(first) {
		return first
	}
	targets := append([]string{first}, p.Group.Decision.Best(mostTargets, holder, first)...)
	for _, fits := range []func(string) bool{isSound, p.isPromptTarget} {
		if i := slices.IndexFunc(targets, fits); i >= 0 {
			return targets[i]
		}
	}
	return first
}

func (p assignmentPlanner) failOver(kind record.Kind, reason placement.Reason, holder string) Step {
	target := p.failoverTarget(holder)
	step := p.failingOver(holder, target, reason)
	if !p.agentsCanMove(holder, target) {
		return p.fallBack(step)
	}
	if probing, goAhead := p.probeTarget(step, kind, holder, target); !goAhead {
		return probing
	}
	return p.assignTo(step, target, kind, reason)
}

func (p assignmentPlanner) handOver(holder, target string) Step {
	reason := p.Group.Decision.Of(holder).Reason
	step, check := p.handingOver(holder, target), Check{Question: AgentLives, From: holder, To: target}
	switch lives, checked := p.Checks[check]; {
	case p.isOffTheVIPsNetwork(holder, target):
		return wait(Stuck, "stays on %s, because %s is not back on the VIP's network", holder, target)
	case !p.agentsCanMove(holder, target) && !p.follows:
		return wait(Stuck, "stays on %s although %s is preferred: %s", holder, target,
			cmp.Or(p.WhyNoAgent(target), p.whyNoFence(holder), p.whyNoFence(target)))
	case !p.agentsCanMove(holder, target) && !p.renewedBy(p.Lease.Node(p.Topology)):
		return step.orRenewal() // no kube-vip may have the address yet
	case !p.agentsCanMove(holder, target):
		return p.fallBack(step)
	case p.Reports[target].Unsure:
		return step
	case !checked:
		return step.ask(check)
	case !lives:
		return step.until(p.Now.Add(heartbeatPoll))
	case p.missesChecks(holder, target):
		return wait(Stuck, "stays on %s, because %s gets no answer in the network check or the service check",
			holder, target).until(p.Now.Add(renewalPoll))
	case len(p.awaitedReporters(holder, target)) > 0:
		return wait(Moving, "goes from %s to %s once that node passes the service check", holder, target).
			until(p.Now.Add(heartbeatPoll))
	}
	return p.assignTo(step, target, record.Handover, reason)
}

// isOffTheVIPsNetwork reports whether the target of a planned move lacks what the holder or another backup has. On a
// private VLAN no node hears another, and that must not keep every VIP where it is.
func (p assignmentPlanner) isOffTheVIPsNetwork(holder, target string) bool {
	report := p.Reports[target]
	if report.CutOff && !p.Reports[holder].CutOff {
		return true
	}
	wasTakenOver := p.at.Kind == record.Takeover && p.at.From == target
	return report.HolderUnheard && (wasTakenOver || p.aBackupHears(holder))
}

// assignTo with no kind is no move.
func (p assignmentPlanner) assignTo(step Step, holder string, kind record.Kind, reason placement.Reason) Step {
	if kind != "" {
		step.Record = p.newMove(kind, reason, cmp.Or(p.at.Holder, p.at.Former), holder)
	}
	return step.store(assignment.ToAgent(p.View, holder, step.Record.Move, p.Now))
}

func (s Step) store(a *v1alpha1.VIPAssignment) Step {
	s.Action, s.Assignment = WriteAssignment, a
	return s
}
