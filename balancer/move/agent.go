package move

import (
	"maps"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// heartbeatPoll is how soon to ask again whether an agent has renewed its Lease.
const heartbeatPoll = 250 * time.Millisecond

// agentStart is how long an agent that is back may take to follow its assignments, which spares the VIP a timed handover.
const agentStart = 5 * time.Second

// byAgent is the step for a VIP that the agents announce. The assignment moves it, and the Lease follows.
func (f Facts) byAgent() Step {
	holder := f.at.Holder
	verdict := f.Group.Decision.Of(holder)
	if !f.Leads() {
		return f.follow(holder, f.settled(holder))
	}
	for _, node := range slices.Sorted(maps.Keys(f.Reports)) {
		if report := f.Reports[node]; report.TookOver && f.Lease != nil {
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
	if step = f.awaitAnnouncement(holder, step); step.Action != Wait {
		return step
	}
	if step = f.follow(holder, step); step.Action != Wait {
		return step
	}
	if kept := f.recordWhileHeld(holder, step.Failback); !f.ReadOnly && f.worthRecording(holder, kept) {
		return step.orChore(Step{Action: WriteRecord, Record: kept})
	}
	if target != "" {
		return f.handOverByAgent(holder, target)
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

// renewedBy reports whether a node's kube-vip holds the Lease, and has just shown that it lives.
func (f Facts) renewedBy(node string) bool {
	return f.Lease != nil && f.Lease.Phase == snapshot.Held && f.Lease.Node(f.Topology) == node &&
		f.Lease.SawChange && f.Now.Before(f.Lease.Since.Add(f.Timings(node).RenewalWindow()))
}

// mustFallBack reports whether the holder's agent cannot announce, or a kube-vip that cannot be fenced does.
func (f Facts) mustFallBack(holder string) bool {
	if f.Lease == nil || f.Topology.Fleet.ElectionOff() {
		return true
	}
	if other := f.Lease.Node(f.Topology); other != holder && f.renewedBy(other) {
		if f.Topology.StoodDown(holder) || !f.Topology.Fences(other) && !f.Now.Before(f.agentDue(other)) {
			return true
		}
	}
	return f.WhyNoAgent(holder) != "" && (f.Topology.Agent(holder) != nil || f.renewedBy(holder))
}

func (f Facts) agentIsLost(node string) bool {
	_, reported := f.Topology.Link(node, f.Group.Lead.Interface)
	return reported && f.Topology.Agent(node) == nil
}

// agentDue is when the lost agent of a node that has won the Lease should have spoken again, or zero.
// After an outage its kube-vip may be the first to reach the API server, while its fence has held throughout.
func (f Facts) agentDue(node string) time.Time {
	if !f.agentIsLost(node) || !f.Lease.SawTakeover {
		return time.Time{}
	}
	return f.Lease.HeldSince.Add(record.HeartbeatPeriod)
}

// agentFailure says whether and why the holder must be replaced at once. A dead kube-vip alone is no cause.
func (f Facts) agentFailure(holder placement.Verdict) (record.Kind, placement.Reason) {
	switch {
	case f.Lease == nil:
	case holder.Reason == placement.NodeSilent && f.Topology.State.Silent[holder.Node].Unreachable:
		return record.EarlyFailover, holder.Reason
	case !holder.Able && holder.Reason != placement.NodeSilent:
		return record.Failover, holder.Reason
	case f.Topology.Agent(holder.Node) != nil || f.Topology.State.Settings.NoAgents:
	case f.Lease.Phase != snapshot.Held || f.Lease.Node(f.Topology) != holder.Node,
		!f.at.Ready && !f.renewedBy(holder.Node), // it never announced, so it cannot still be answering
		!f.Now.Before(f.silentSince().Add(f.Timings(holder.Node).Duration)):
		return record.Failover, placement.LeaseExpired
	}
	return "", ""
}

// agentsCanMove reports whether the target's agent can announce the VIP without a fight.
func (f Facts) agentsCanMove(from, to string) bool {
	node, _ := f.Topology.Nodes.Get(from)
	gone := !node.Ready || node.Silent || f.Topology.Agent(from) == nil
	return to != "" && f.agentIsReady(to) && (f.Topology.Fences(from) || gone && !f.renewedBy(from))
}

// agentIsReady reports whether a node's agent would announce the VIP if it were told to.
func (f Facts) agentIsReady(node string) bool {
	return f.WhyNoAgent(node) == "" && !f.Topology.StoodDown(node)
}

func (f Facts) failOverByAgent(kind record.Kind, reason placement.Reason, holder string) Step {
	target := f.Group.Decision.TargetWithout(holder)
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
	step, check := handingOver(holder, target, reason), Check{Question: AgentLives, From: holder, To: target}
	starts := f.agentIsLost(target) || f.Topology.StoodDown(holder) || f.Topology.StoodDown(target)
	switch lives, checked := f.Checks[check]; {
	case starts && f.Now.Before(f.betterSince(target).Add(agentStart)):
		return step.until(f.betterSince(target).Add(agentStart))
	case f.at.Kind == record.Takeover && f.at.From == target && f.Reports[target].HolderUnheard:
		return wait(Stuck, "stays on %s, because %s is not back on the VIP's network", holder, target)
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
		step.Record = f.newMove(kind, reason, f.at.Holder, holder)
	}
	return step.store(assignment.ToAgent(f.View, holder, kind, reason, f.Now))
}

func (f Facts) fallBack(step Step) Step {
	return step.store(assignment.ToKubeVip(f.View, f.Now, f.APITroubleAt))
}

func (s Step) store(a *v1alpha1.VIPAssignment) Step {
	s.Action, s.Assignment = WriteAssignment, a
	return s
}

// agentsCanStart reports whether to give the agents a VIP that kube-vip has on holder, and is to hand to target.
func (f Facts) agentsCanStart(holder, target string) bool {
	return !f.ReadOnly && f.Leads() && f.Assignment != nil && f.at.Holder == holder && !f.at.Unsure &&
		!f.Topology.Fleet.ElectionOff() && f.Group.Decision.Of(holder).Able &&
		f.agentIsReady(holder) &&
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

// follow brings the Lease to the holder, so that kube-vip is on the right node if the agents go.
// No client waits for it.
func (f Facts) follow(holder string, step Step) Step {
	if f.Lease == nil || f.ReadOnly {
		return step
	}
	node, next := f.Lease.Node(f.Topology), f.nextRecord()
	_, failedBefore := next.BackOffs[holder]
	switch retryAt := f.Lease.BackOffEnd(holder); {
	case f.Lease.Phase == snapshot.Held && (node == holder || node == ""):
		return step
	case f.Lease.Phase == snapshot.Held && !f.Lease.SawChange && !f.Topology.Fences(node) &&
		f.Now.Before(f.Lease.Since.Add(f.Timings(node).RenewalWindow())):
		// One renewal will tell whether a kube-vip that nothing silences has the VIP.
		return step.until(f.Lease.Since.Add(f.Timings(node).RenewalWindow())).orRenewal()
	case f.Lease.Phase == snapshot.Held && f.Now.Before(f.agentDue(node)):
		return step.until(f.agentDue(node))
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
	case f.Lease.Phase == snapshot.Held:
		// That kube-vip may have won because the holder is gone, and is then all that the VIP has left.
		check := Check{Question: HolderRenews, From: holder, Since: f.Lease.HeldSince}
		if renews, checked := f.Checks[check]; !checked {
			return step.ask(check)
		} else if !renews {
			return step.until(f.Now.Add(heartbeatPoll))
		}
	}
	return f.assign(step, f.settle(f.newMove(record.Follow, placement.NotHolder, node, holder)))
}

func (f Facts) warnOfAgents(step Step) Step {
	holder := f.at.Holder
	if f.agentIsLost(holder) && f.renewedBy(holder) {
		step = step.warn(reasonAgentLost, holder, "The agent on %s has stopped reporting, so kube-vip announces the VIP "+
			"and a failover takes seconds. Look at the agent's pod there.", holder)
	}
	if agent := f.Topology.Agent(holder); agent != nil && agent.CannotFence != "" {
		step = step.warn(reasonCannotFence, holder, "The agent on %s cannot fence (%s), so a move off that node is "+
			"timed, and resets connections.", holder, agent.CannotFence)
	}
	if f.at.ByAgent && f.Lease != nil && f.Lease.Record.BackOffs[holder].Reason == placement.FailedPickup {
		step = step.warn(string(placement.FailedPickup), holder, "kube-vip on %s did not pick the Lease up. The agent "+
			"there goes on announcing the VIP. Check the log of pod %s.", holder, f.Topology.Fleet.On(holder).Pod)
	}
	for _, node := range slices.Sorted(maps.Keys(f.Reports)) {
		if f.Reports[node].HolderUnheard {
			step = step.warn(reasonHolderUnheard, node, "The standby %s has never heard %s, and so would not take over. "+
				"Check that the two share the VIP's network.", node, holder)
		}
		if rival := f.Reports[node].Rival; rival != "" {
			step = step.warn(reasonTwoAnnouncers, node, "The VIP is on %s, and the host with the MAC address %q "+
				"announces it too. Remove the address there.", node, rival)
		}
	}
	return step
}
