package balancer

import (
	"slices"
	"sync"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
)

const (
	// policyPace is the least time between two moves that VIPPolicies call for.
	policyPace = 100 * time.Millisecond
	// turnLife is how long a turn may go unused, as it does while a timed handover waits for a renewal.
	turnLife = 30 * time.Second
)

// pacer hands out turns, so that a new policy does not move hundreds of VIPs in one instant.
type pacer struct {
	mu   sync.Mutex
	next time.Time
}

func (p *pacer) reserve(now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	turn := slices.MaxFunc([]time.Time{now, p.next}, time.Time.Compare)
	p.next = turn.Add(policyPace)
	return turn
}

// awaitTurn returns a step that may have to wait as a wait until its turn, or else as it is.
func (b *Balancer) awaitTurn(m *memory, facts move.Facts, step move.Step) move.Step {
	if !step.Paced || facts.ReadOnly {
		return step
	}
	if facts.Now.Sub(m.turn) > turnLife {
		m.turn = b.pacer.reserve(facts.Now)
	}
	if facts.Now.Before(m.turn) {
		step.Action, step.LookAgain = move.Wait, m.turn
	} else {
		m.turn = time.Time{}
	}
	return step
}
