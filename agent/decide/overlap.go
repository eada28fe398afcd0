package decide

import "time"

// This file settles which of two nodes keeps an address that kube-vip has put on both: the newer one.

// An agent repeats its first announcement within these times. kube-vip's ticks are at least 500 ms apart.
const soonestRepeat, latestRepeat = backingInterval / 2, 450 * time.Millisecond

// isCurrent reports whether a balancer at work would tell this agent of a change.
func (c control) isCurrent() bool { return c.apiAnswers && !c.stoodDown() }

// heardWhileBacking reports whether another host's claim changes anything.
func (a *Agent) heardWhileBacking(now time.Time, v *vip, claim Claim) bool {
	b, current := &v.backing, a.control.isCurrent()
	fromNewcomer := claim.Unasked && b.isRepeat(now, claim.MAC)
	// Any other claim may be that of a displaced kube-vip, on a node without an agent.
	outranksOthers := now.Sub(v.addedAt) < kubeVipSettles || current && v.isNamed
	switch {
	case !v.isBacked:
		return false
	case b.role == givingWay:
		b.asks, b.displaced = fencedAsks, b.displaced || fromNewcomer
		// A kube-vip that announces is alive, but may be one that has lost the Lease and never lets go.
		if claim.Unasked && (!v.isNamed || b.displaced && !current) || current && claim.MAC == v.holder.MAC {
			b.until = now.Add(kubeVipSettles)
		}
		return false
	case b.role == probing, b.role == covering:
		b.become(now, idle, 0, 0)
	case b.role == idle && (!a.isPresent(v) || outranksOthers && !fromNewcomer):
		return false
	case claim.Unasked && !fromNewcomer:
		// That may be a fence that has lifted by mistake, and is back by the time of the question.
		if at := now.Add(soonestRepeat); b.role == idle || at.Before(b.sendAt) {
			b.become(now, checking, 0, 0)
			b.sendAt = at
		}
	default:
		b.become(now, givingWay, fencedAsks, 0)
		b.sendAt, b.displaced = now.Add(a.stagger), fromNewcomer
	}
	return true
}

// isRepeat notes an announcement, and reports whether it is an agent's repeat of the last.
func (b *backing) isRepeat(now time.Time, mac string) bool {
	gap, same := now.Sub(b.announcedAt), mac == b.announcedBy
	b.announcedBy, b.announcedAt = mac, now
	return same && gap >= soonestRepeat && gap <= latestRepeat
}

// checkForOthers has a node in doubt ask, where it would otherwise learn of another at kube-vip's next tick.
func (a *Agent) checkForOthers(now time.Time, v *vip) {
	switch b := &v.backing; {
	case a.control.isCurrent() && v.isNamed:
		if b.role == checking {
			b.role = idle
		}
	case b.doubts && b.role == idle && a.isPresent(v):
		b.become(now, checking, 0, b.announcements)
	}
	v.backing.doubts = false
}
