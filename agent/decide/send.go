package decide

import (
	"slices"
	"time"
)

// packets are what one VIP has to send now.
type packets struct {
	vip   *vip
	count int
	// urgent is set on a first announcement, which clients are waiting for.
	urgent bool
	// send adds them to the plan, and sets the VIP's sendAt.
	send func(*step, *vip)
}

// budget spaces packets evenly, since a switch that inspects ARP counts bursts too.
type budget struct {
	rate   float64
	freeAt time.Time
}

func (b *budget) spend(now time.Time, count int) bool {
	if b.rate == 0 {
		return true
	}
	if now.Before(b.freeAt) {
		return false
	}
	b.freeAt = now.Add(b.timeFor(count))
	return true
}

func (b *budget) timeFor(count int) time.Duration {
	if b.rate == 0 {
		return 0
	}
	return time.Duration(float64(count) / b.rate * float64(time.Second))
}

// intervalOf is the longest that the active node leaves between two announcements. Under a cap, regular announcements
// take half of the budget even on a node that has every VIP. All agents come to the same figure.
func (a *Agent) intervalOf(v *vip) time.Duration {
	return max(v.interval, a.budget.timeFor(2*len(a.byAddress)))
}

func (s *step) sendWhenDue(v *vip, due packets) {
	if s.hasPassed(v.sendAt) {
		s.queue(v, due)
	}
}

func (s *step) queue(v *vip, due packets) {
	due.vip = v
	s.due = append(s.due, due)
}

// send adds the packets that are due. Under a cap the urgent ones go first, and then those that have waited longest.
func (s *step) send() {
	slices.SortStableFunc(s.due, func(a, b packets) int {
		switch {
		case a.urgent && !b.urgent:
			return -1
		case b.urgent && !a.urgent:
			return 1
		}
		return a.vip.sendAt.Compare(b.vip.sendAt)
	})
	for _, due := range s.due {
		if !s.budget.spend(s.now, due.count) {
			s.plan.lookAgainAt(s.budget.freeAt)
			return
		}
		due.send(s, due.vip)
		s.plan.lookAgainAt(due.vip.sendAt)
	}
}

// ask asks about the first address only, since a VIP's addresses move together.
func (s *step) ask(v *vip, mac string) {
	s.plan.Ask = append(s.plan.Ask, Question{Address: Address{s.linkOf(v), v.addresses[0]}, MAC: mac})
}
