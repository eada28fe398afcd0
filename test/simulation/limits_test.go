package simulation

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file has the limits of "While agents announce" in docs/failure-modes.md. They hold for every schedule in which
// agents announce, and each bad state is defined without asking whether the product runs.

// badState is a kind of harm to clients.
type badState string

const (
	// down means that a client gets no answer, although a node without any fault could serve it.
	down badState = "down"
	// doubled means that two nodes answer that hear each other.
	doubled badState = "on two nodes"
	// trespassing means that a node answers that a hard rule forbids, although it could have been told.
	trespassing badState = "on a forbidden node"
)

var badStates = []badState{down, doubled, trespassing}

// spell is the time that a VIP spends in one badState. It starts afresh whenever a fault begins or ends.
type spell struct {
	holds          bool
	since, longest time.Duration
	longestFrom    time.Duration
}

func (s *spell) note(now time.Duration, holds, afresh bool) {
	if s.holds && now-s.since > s.longest {
		s.longest, s.longestFrom = now-s.since, s.since
	}
	if afresh || !s.holds {
		s.since = now
	}
	s.holds = holds
}

// noteSpells is called with afresh set when a fault begins or ends.
func (v *vip) noteSpells(afresh bool) {
	for i, holds := range []bool{v.isDown(), v.isDoubled(), v.trespasses()} {
		v.spells[i].note(v.now, holds, afresh)
	}
}

func (v *vip) isDown() bool {
	isServed := v.cached != nil && slices.Contains(v.holders, v.cached) && v.cached.serves()
	return !isServed && slices.ContainsFunc(v.nodes, v.isFaultless) && !slices.ContainsFunc(v.nodes, v.isOutOfReach)
}

func (v *vip) isFaultless(n *node) bool {
	agentIsWell := n.agentDown+n.agentFrozen+n.agentCutOff == 0 && n.assignmentLag == 0
	return n.onNetwork() && n.podReady() && n.forbidden == 0 && n.api.linkFrom(n) == up && n.kubeVipDown == 0 &&
		!v.electors[n.index].usedUp && agentIsWell
}

// isOutOfReach reports whether kube-vip renews the Lease on a node that cannot serve. Only that node's agent could
// tell, or silence it, and only a balancer could move the Lease.
func (v *vip) isOutOfReach(n *node) bool {
	hasLease := v.onNode(n, func(e *elector) bool { return e.elected }) && n.api.linkFrom(n) == up
	hasLostClients := !n.onNetwork()
	lacksPod := v.stock && !n.serves()
	hasNoOrders := v.api.assignments[v.address] == nil && !v.attended
	return hasLease && (hasLostClients || lacksPod || n.forbidden > 0) && (!v.allAgentsWork() || hasNoOrders)
}

// allAgentsWork goes by the schedule alone, so it is the same with the product and without.
func (w *world) allAgentsWork() bool {
	return w.agents == onEveryNode && !slices.ContainsFunc(w.nodes, func(n *node) bool {
		return n.agentDown+n.agentFrozen+n.agentCutOff > 0
	})
}

func (v *vip) isDoubled() bool {
	holders := slices.DeleteFunc(slices.Clone(v.holders), v.isBeyondReach)
	return len(holders) > 1 && holders[0].reaches(holders[1])
}

func (v *vip) trespasses() bool {
	return v.attended && v.allAgentsWork() && slices.ContainsFunc(v.holders, func(n *node) bool {
		return n.forbidden > 0 && n.agentLink() == up && n.assignmentLag == 0
	})
}

// limit is the longest that a spell may last. What a dead agent has left must run out, and then the others must notice.
// Without a working agent on each node, a gateway and a balancer, kube-vip may have to elect after that.
func (v *vip) limit(s schedule, during span) time.Duration {
	limit := record.AgentGrace + 5*time.Second
	hadBalancer := !slices.ContainsFunc(v.unattended, during.touches)
	if s.agents == onEveryNode && s.hasGateway && !s.hits(hitsAgent) && hadBalancer {
		return limit
	}
	return limit + s.timings.Duration + 2*s.timings.PickupWindow()
}

func (s schedule) hits(scope scope) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return f.kind.scope == scope })
}

func (v *vip) checkLimits(played schedule) {
	for i, state := range badStates {
		s := v.spells[i]
		if limit := v.limit(played, span{s.longestFrom, s.longestFrom + s.longest}); s.longest > limit {
			v.violate(string(state), "%s for %.1f s from %.1f s on, of at most %.1f s",
				v.name, s.longest.Seconds(), s.longestFrom.Seconds(), limit.Seconds())
		}
	}
}
