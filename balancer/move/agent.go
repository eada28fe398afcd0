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
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// heartbeatPoll is how soon to ask again whether an agent has renewed its Lease.
const heartbeatPoll = 250 * time.Millisecond

// rivalPoll is how often to see whether a kube-vip that cannot be fenced has renewed its Lease.
const rivalPoll = time.Second

// agentStart is how long an agent that is back may take to follow its assignments, which spares the VIP a timed
// handover.
const agentStart = 5 * time.Second

// byAgent is the step for a VIP that the agents announce. The assignment moves it, and the Lease follows.
func (f Facts) byAgent() Step {
	holder := f.at.Holder
	verdict := f.Group.Decision.Of(holder)
	if !f.Leads() {
		return f.settled(holder)
	}
	for _, node := range slices.Sorted(maps.Keys(f.Reports)) {
		if report := f.Reports[node]; report.TookOver {
			return f.judgeTakeover(verdict, node, report)
		}
	}
	if kind, reason := f.agentFailure(verdict); kind != "" {
		return f.failOverByAgent(kind, reason, holder)
	}
	if f.mustFallBack(holder) {
		return f.fallBack(f.settled(holder))
	}
	if f.Topology.Agent(holder) == nil {
		// The whole node has fallen silent. Its agent may still answer, so only the Lease's end settles the matter.
		expiry := f.silentSince().Add(f.Timings(holder).Duration)
		return f.failingOver(holder, f.Group.Decision.TargetWithout(holder), placement.NodeSilent).until(expiry).orRenewal()
	}
	step, target := f.stayOrLeave(verdict)
	step = f.awaitAnnouncement(holder, step)
	if step.Action != Wait {
		return step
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
	if !f.follows && f.unfencedRival(holder) != nil {
		return step.until(f.Now.Add(rivalPoll))
	}
	return step
}

// awaitAnnouncement gives up on a new holder whose agent says nothing. It may have died idle, with a long Lease.
func (f Facts) awaitAnnouncement(holder string, step Step) Step {
	move := f.Memory.moving
	if move.To != holder || f.at.Ready {
		return step
	}
	due := later(move.Started.Time, f.APITroubleAt).Add(record.MissedHeartbeats * record.HeartbeatPeriod)
	check := Check{Question: HolderRenews, From: holder, Since: move.Started.Time}
	switch renews, checked := f.Checks[check]; {
	case f.Now.Before(due):
		return step.until(due)
	case !checked:
		return step.ask(check)
	case !renews:
		return f.fallBack(step)
	}
	return step
}

// agentFailure says whether and why the holder must be replaced at once. A dead kube-vip alone is no cause.
func (f Facts) agentFailure(holder placement.Verdict) (record.Kind, placement.Reason) {
	switch {
	case holder.Reason == placement.NodeSilent && f.isUnreachable(holder.Node):
		return record.EarlyFailover, holder.Reason
	case !holder.Able && holder.Reason != placement.NodeSilent:
		return record.Failover, holder.Reason
	case f.Topology.Agent(holder.Node) != nil || f.Topology.State.Settings.NoAgents:
	case !f.follows:
		return record.Failover, placement.AgentAbsent
	case f.Lease.Phase != snapshot.Held || f.Lease.Node(f.Topology) != holder.Node,
		!f.at.Ready && !f.renewedBy(holder.Node), // it never announced, so it cannot still be answering
		!f.Now.Before(f.silentSince().Add(f.Timings(holder.Node).Duration)):
		return record.Failover, placement.LeaseExpired
	}
	return "", ""
}

// agentsCanMove reports whether the target's agent can announce the VIP without a fight.
func (f Facts) agentsCanMove(from, to string) bool {
	gone := !f.IsAlive(from) || f.Topology.Agent(from) == nil
	// A global election leaves no address behind, so only its leader needs a fence.
	keepsSilent := f.Topology.Fences(from) || (gone || f.Topology.Fleet.Only(kubevip.Global)) && !f.renewedBy(from)
	return to != "" && f.agentIsReady(to) && keepsSilent
}

func (f Facts) failOverByAgent(kind record.Kind, reason placement.Reason, holder string) Step {
	target := f.Group.Decision.TargetWithout(holder)
	// A node whose agent is lost is often cut off altogether. The VIP is down, so it goes where it is answered at once.
	if next := f.Group.Decision.Standby(holder, target); f.agentIsLost(target) && f.agentsCanMove(holder, next) {
		target = next
	}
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
	starts := f.agentIsLost(target) || f.Topology.StoodDown(holder) || f.Topology.StoodDown(target)
	switch lives, checked := f.Checks[check]; {
	case starts && f.Now.Before(f.betterSince(target).Add(agentStart)):
		return step.until(f.betterSince(target).Add(agentStart))
	case f.at.Kind == record.Takeover && f.at.From == target && f.Reports[target].HolderUnheard:
		return wait(Stuck, "stays on %s, because %s is not back on the VIP's network", holder, target)
	case !f.agentsCanMove(holder, target) && !f.follows:
		return wait(Stuck, "stays on %s although %s is preferred: %s", holder, target,
			cmp.Or(f.WhyNoAgent(target), f.whyNoFence(holder), f.whyNoFence(target)))
	case !f.agentsCanMove(holder, target) && !f.renewedBy(f.Lease.Node(f.Topology)):
		return step.orRenewal() // no kube-vip may have the address yet
	case !f.agentsCanMove(holder, target):
		return f.fallBack(step)
	case !checked:
		return step.ask(check)
	case !lives:
		return step.until(f.Now.Add(heartbeatPoll))
	}
	return f.assignByAgent(step, target, record.Handover, reason)
}

// judgeTakeover confirms a standby's takeover, unless it had no witness and the holder's agent has spoken since.
func (f Facts) judgeTakeover(holder placement.Verdict, standby string, report snapshot.VIPReport) Step {
	step := wait(Moving, "has been taken over from %s by the agent on %s", holder.Node, standby)
	check := Check{Question: HolderRenews, From: holder.Node, Since: report.Since}
	if report.Witnessed || !holder.Able || f.Topology.Agent(holder.Node) == nil {
		check = Check{Question: PassOverHolder, From: holder.Node}
	}
	switch renews, checked := f.Checks[check]; {
	case !checked:
		return step.ask(check)
	case check.Question == PassOverHolder:
		return f.assignByAgent(step, standby, record.Takeover, placement.NodeSilent)
	case !renews:
		return step.until(f.Now.Add(heartbeatPoll))
	}
	step = wait(Moving, "returns to %s, which is alive although %s took over", holder.Node, standby).
		warn(reasonTakeoverOverruled, standby, "The agent on %s took the VIP over, but %s is alive and keeps it. "+
			"Check the network between the two.", standby, holder.Node)
	return f.assignByAgent(step, holder.Node, "", "")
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
