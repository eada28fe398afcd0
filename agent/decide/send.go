package decide

import (
	"cmp"
	"slices"
	"time"
)

const (
	firstRepeat, slowestRepeat = 250 * time.Millisecond, time.Minute
	askInterval                = time.Second
	// askWhileLifted is shorter, since kube-vip's next tick would take the VIP from a holder that is back.
	askWhileLifted = 250 * time.Millisecond
	// answerWait is the least time that the last question is given.
	answerWait = 20 * time.Millisecond
)

// budget spaces packets evenly, since a switch that inspects ARP counts bursts too.
type budget struct {
	rate   float64
	freeAt time.Time
}

func (b *budget) spend(now time.Time, packets int) bool {
	if b.rate == 0 {
		return true
	}
	if now.Before(b.freeAt) {
		return false
	}
	b.freeAt = now.Add(time.Duration(float64(packets) / b.rate * float64(time.Second)))
	return true
}

// send adds the packets that are due. Under a cap, no VIP is announced again before each has been once.
func (a *Agent) send(now time.Time, waiting []*vip, plan *Plan) {
	slices.SortStableFunc(waiting, func(a, b *vip) int { return cmp.Compare(a.announced, b.announced) })
	for _, v := range waiting {
		if !a.budget.spend(now, len(v.addresses)) {
			plan.lookAgainAt(a.budget.freeAt)
			return
		}
		for _, ip := range v.addresses {
			address := Address{Interface: v.link, IP: ip}
			if v.askAt.IsZero() {
				plan.Announce = append(plan.Announce, Announcement{Address: address, AsReply: v.announced%2 == 1})
			} else {
				plan.Ask = append(plan.Ask, address)
			}
		}
		switch {
		case v.askAt.IsZero():
			const mostDoublings = 8
			v.announceAt = now.Add(min(firstRepeat<<min(v.announced, mostDoublings), slowestRepeat))
			v.announced, v.resumes = v.announced+1, false
			plan.lookAgainAt(v.announceAt)
		case v.lifted:
			v.askAt = now.Add(askWhileLifted)
			plan.lookAgainAt(v.askAt)
		default:
			v.askAt = now.Add(askInterval)
			plan.lookAgainAt(v.askAt)
			if earliest := now.Add(answerWait); v.giveUpAt.Before(earliest) {
				v.giveUpAt = earliest
				plan.lookAgainAt(earliest)
			}
		}
	}
}
