package simulation

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file is what the agents add to "The bound" of docs/failure-modes.md.

const (
	// watchSkew is how far apart two healthy agents learn of a new epoch.
	watchSkew    = 25 * time.Millisecond
	takeover     = takeoverAfter + 2*pingInterval
	brief        = 500 * time.Millisecond
	leaderChange = 5 * time.Second
	// settling is how long the agents may take to agree again after any fault begins or ends.
	settling = 15 * time.Second
	// unanswered is how long an agent asks for an address before it breaks its silence.
	unanswered = 3*time.Second + roundTrips
	// backingStep is how long an agent that backs kube-vip takes to notice that another node answers, or that none does.
	backingStep = time.Second
	// slowestRepeat is the longest that an agent leaves between two announcements.
	slowestRepeat = time.Minute
)

// promise is the most that a fault costs each VIP if it comes alone, and every node has an agent that can fence.
// It is not counted against kube-vip alone. Each new epoch adds watchSkew.
type promise struct {
	gap, overlap time.Duration
	// still is set if no VIP may move.
	still bool
}

// promised returns what holds for a whole schedule, or nil. Planned moves may come in any number.
func (s schedule) promised() *promise {
	if s.agents != onEveryNode || !s.agentsCanAnnounce() || s.neverCompetesAgain {
		return nil
	}
	f := s.faults[0]
	if len(s.faults) == 1 {
		if f.kind.name == "node dies" && (f.lasts < leaderChange || s.stock) {
			// Its kube-vip may be back before a balancer has taken the Lease from it, and none takes the global one.
			return &promise{gap: f.kind.promise.gap, overlap: leaderChange}
		}
		// A global leader is seldom on the holder, so there a fault of the product moves the VIP.
		if s.stock && f.kind.promise == unnoticed && f.kind.scope != hitsAPI {
			return nil
		}
		// Nobody answers the leader's agent, which lifts its fence.
		if s.stock && f.kind.name == "switch is down" {
			return &promise{gap: never, overlap: brief}
		}
		return f.kind.promise
	}
	for _, f := range s.faults {
		if f.kind.promise != planned {
			return nil
		}
	}
	return planned
}

// After a planned change or a podFault the agents need no time to agree. A fault that is unnoticed moves nothing.
var planned, podFault, unnoticed = &promise{}, &promise{}, &promise{still: true}

func (s setup) agentsCanAnnounce() bool {
	return s.agents != nowhere && s.image != "" && s.image != "kube-vip:v1.2.1"
}

// checkAgents holds what kube-vip alone is no measure for against its allowances.
func (v *vip) checkAgents() {
	check := func(invariant, state string, ours *timeline) {
		if c := (comparison{}).plus(ours); c.excess() > 0 {
			v.violate(invariant, "%s was %s for %.1f s, against %.1f s allowed",
				v.name, state, c.ours.Seconds(), c.allowed.Seconds())
		}
	}
	check("silenced", "fenced and on no node", &v.silenced)
	check("rival agents", "on two nodes", &v.rivalled)
	check("misled client", "at the wrong node in the client's cache", &v.misled)
}

func (v *vip) checkPromise(p promise) {
	skew := time.Duration(v.epochs) * watchSkew
	if v.unserved > p.gap+skew {
		v.violate("broken promise", "%s was on no node for %.2f s", v.name, v.unserved.Seconds())
	}
	if v.doubled > p.overlap+skew {
		v.violate("broken promise", "%s was on two nodes for %.2f s", v.name, v.doubled.Seconds())
	}
	if p.still && v.switches > 0 {
		v.violate("needless move", "the client of %s switched %d times", v.name, v.switches)
	}
}

func (v *vip) allowDisagreement(cause string, length time.Duration) {
	a := allowance{cause: cause, span: v.next(length)}
	v.silenced.allow(a)
	v.rivalled.allow(a)
	if v.agentsCanAnnounce() {
		v.overlaps.allow(a)
	}
}

// onFault sees any fault begin or end.
func (v *vip) onFault(f fault) {
	if f.kind.promise != planned && f.kind.promise != podFault {
		v.allowDisagreement("a fault begins or ends", settling)
	}
}

// onAssignment sees a VIPAssignment stored.
func (v *vip) onAssignment(before, after *v1alpha1.VIPAssignment) {
	if before != nil && before.Term() == after.Term() {
		return
	}
	v.epochs, v.epochAt = v.epochs+1, v.now
	var lag time.Duration
	for _, n := range v.nodes {
		lag = max(lag, n.assignmentLag)
	}
	v.allowDisagreement("a new epoch", watchSkew+lag)
	if after.Spec.AnnouncedBy == v1alpha1.Agent && !v.nodeNamed(after.Spec.Holder).agentWorks() {
		const cause = "the new holder's agent is not yet known to be lost"
		const lease = record.MissedHeartbeats * record.HeartbeatPeriod
		v.allowDisagreement(cause, lease+roundTrips)
		v.allowGap(cause, lease+roundTrips, 0)
	}
}

// checkAssignment sees each write of a balancer to a VIPAssignment that lands.
func (v *vip) checkAssignment(before, after *v1alpha1.VIPAssignment) {
	if before == nil || before.Spec.AnnouncedBy != v1alpha1.Agent || before.Term() == after.Term() {
		return
	}
	v.holderWrites++
	if before.Spec.Holder == after.Spec.Holder || after.Spec.AnnouncedBy != v1alpha1.Agent {
		return
	}
	if move := after.Status.Moves[0]; move.Kind != string(record.Handover) && !v.nodeNamed(move.From).everFaulty {
		v.violate("needless failover", "%s was taken from %s, which had no fault (%s)", v.name, move.From, move.Reason)
	}
}

// onState sees the VIP enter or leave a bad state.
func (v *vip) onState() {
	isCutOff := func(n *node) bool { return (n.fences(v) || n.agentAnswers(v)) && n.agentLink() != up }
	v.onBacking()
	switch {
	case v.state == &v.misled:
		v.misled.allow(allowance{cause: "the next announcement", span: v.next(arpTick)})
	case v.state == &v.silenced && (slices.ContainsFunc(v.nodes, isCutOff) || slices.ContainsFunc(v.nodes, v.hasYielded)):
		v.silenced.allow(allowance{cause: "an agent asks before it breaks its silence", span: v.next(unanswered)})
	case (v.state == &v.rivalled || v.state == &v.overlaps) && slices.ContainsFunc(v.holders, isCutOff):
		// One that has taken over yields only at the second announcement.
		v.state.allow(allowance{cause: "an agent without the API server has yet to hear", span: v.next(2 * arpTick)})
	}
}

// onBacking sees a bad state begin, or an agent learn in one that the VIP is now kube-vip's to announce.
func (v *vip) onBacking() {
	if v.state != nil && v.state != &v.gaps && slices.ContainsFunc(v.nodes, v.isBackedOn) {
		v.state.allow(allowance{cause: "an agent that backs kube-vip has yet to ask", span: v.next(backingStep)})
	}
}

// isBackedOn reports whether a node's agent fences or answers for a VIP that it knows to be kube-vip's to announce.
func (v *vip) isBackedOn(n *node) bool {
	return slices.ContainsFunc(n.agents, func(a *agent) bool {
		return (a.fences | a.answers).has(v) && (a.plan.StoodDown || !a.told.has(v))
	})
}

// hasYielded reports whether a node has had the time to answer for its VIP, and fences it.
func (v *vip) hasYielded(n *node) bool {
	stored := v.api.assignments[v.address]
	return n.fences(v) && stored != nil && stored.Spec.Holder == n.name && v.now-v.epochAt > roundTrips
}

// onStandDown sees an agent stand down or come back. Each counts the grace period by its own heartbeats.
func (w *world) onStandDown() {
	for _, v := range w.vips {
		v.allowDisagreement("the agents stand down one by one", record.HeartbeatPeriod+roundTrips)
	}
}

// onVerdict sees an agent judge a peer. Only the peer's next heartbeat tells the balancer that it was wrong.
func (w *world) onVerdict(peer *node, verdict decide.Verdict) {
	for _, v := range w.vips {
		if verdict == decide.DeadWithoutWitness && peer.onNetwork() {
			v.allowDisagreement("a takeover without a witness", record.HeartbeatPeriod+brief)
		}
	}
}

// onLostAnnouncement sees one miss the client, or a holder that would have answered it.
func (v *vip) onLostAnnouncement() {
	v.misled.allow(allowance{cause: "an announcement is lost", span: v.next(slowestRepeat)})
}
