package simulation

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file is what one fault may cost while agents announce, and what faults of the product's own parts may: nothing.

const (
	// watchSkew is how far apart two healthy agents learn of a new epoch.
	watchSkew    = 25 * time.Millisecond
	takeover     = takeoverAfter + 2*pingInterval
	brief        = 500 * time.Millisecond
	leaderChange = 5 * time.Second
	// secondTurn is a takeover by the second backup.
	secondTurn = takeover + 150*time.Millisecond
	// overruled is how long a takeover from a live holder stands: its next report, and the second in which the other
	// node goes on answering.
	overruled = record.HeartbeatPeriod + brief + time.Second + roundTrips
	// restart is the longest that an agent may be away without any cost.
	restart = 10 * time.Second
)

// promise is the most that a fault costs each VIP if it comes alone, and every node has an agent that can fence.
// It is not counted against kube-vip alone. Each new epoch adds watchSkew.
type promise struct {
	gap, overlap time.Duration
	// outage, unless zero, limits the time for which a client gets no answer although a node answers for the VIP.
	outage time.Duration
	// still is set if no VIP may move.
	still bool
}

// A fault that is unnoticed is one of the product's own parts or of the API server, and moves nothing.
var planned, podFault, unnoticed = &promise{}, &promise{}, &promise{still: true}

// promised returns what holds for a whole schedule, or nil.
func (s schedule) promised() *promise {
	if s.agents != onEveryNode || s.neverCompetesAgain {
		return nil
	}
	all := func(holds func(fault) bool) bool {
		return !slices.ContainsFunc(s.faults, func(f fault) bool { return !holds(f) })
	}
	var agentsAway time.Duration
	for _, f := range s.faults {
		if f.kind.scope == hitsAgent {
			agentsAway += f.lasts
		}
	}
	f := s.faults[0]
	switch {
	case agentsAway > restart:
		return nil
	case agentsAway > 0 && s.hits(hitsAPI):
		return nil // an agent cannot start without the API server
	case all(func(f fault) bool { return f.kind.promise == unnoticed && f.kind.name != deletion }):
		return unnoticed
	case s.arpRate > 0:
		return nil // each VIP waits for its turn to be announced
	case all(func(f fault) bool { return f.kind.promise == planned }):
		return planned
	case len(s.faults) > 1, f.kind.name == "two nodes die" && !s.hasGateway:
		return nil
	case f.kind.name == "node dies" || f.kind.name == "two nodes die":
		// Its kube-vip may be back, and announce, before its agent.
		return &promise{gap: f.kind.promise.gap, overlap: leaderChange}
	}
	return f.kind.promise
}

func (s setup) agentsCanAnnounce() bool {
	return s.agents != nowhere && s.image != "" && s.image != "kube-vip:v1.2.1"
}

func (v *vip) checkPromise(p promise) {
	skew := time.Duration(v.epochs) * watchSkew
	if v.unserved > p.gap+skew {
		v.violate("broken promise", "%s was on no node for %.2f s", v.name, v.unserved.Seconds())
	}
	if v.doubled > p.overlap+skew {
		v.violate("broken promise", "%s was on two nodes for %.2f s", v.name, v.doubled.Seconds())
	}
	if outage := v.spells[slices.Index(badStates, down)].longest; p.outage > 0 && outage > p.outage {
		v.violate("broken promise", "the client of %s had no answer for %.2f s", v.name, outage.Seconds())
	}
	if p.still && v.switches > 0 {
		v.violate("needless move", "the client of %s switched %d times", v.name, v.switches)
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
	move := after.Status.Moves[0]
	isFailover := move.Kind == string(record.Failover) || move.Kind == string(record.EarlyFailover)
	if isFailover && !v.nodeNamed(move.From).everFaulty {
		v.violate("needless failover", "%s was taken from %s, which had no fault (%s)", v.name, move.From, move.Reason)
	}
}
