package decide

import "time"

// This file finds a host that has a VIP's address and is no node of the cluster.

const (
	// conflictProbeEvery is in announcements, so that the probes add a twentieth to the broadcasts.
	conflictProbeEvery = 20
	// conflictMemory is in probes. It bridges one that is lost.
	conflictMemory = 2.5
)

// conflictProbeIsDue reports whether a probe goes before the active node's next announcement. A new VIP does not wait
// for the answer, since kube-vip would not either.
func (s *step) conflictProbeIsDue(v *vip) bool {
	if v.sent == 0 {
		return v.isNew
	}
	// The address spreads the probes of many VIPs out. The quick repeats after a move are left alone.
	const quickRepeats = 4
	address := v.addresses[0].As16()
	return v.sent > quickRepeats && (v.sent+int(address[len(address)-1]))%conflictProbeEvery == 0
}

func (s *step) probeAndAnnounce(v *vip) {
	for _, ip := range v.addresses {
		s.plan.Ask = append(s.plan.Ask, Question{Address: Address{s.linkOf(v), ip}, SeeksConflict: true})
	}
	s.announce(v)
}

// conflictOf returns the MAC address of a stranger that has lately claimed a VIP, or "". It waits until the watch has
// had time to explain the claim, as that of a new holder.
func (s *step) conflictOf(v *vip) string {
	if v.stranger.mac == "" || !s.hasPassed(v.stranger.firstAt.Add(watchSkew)) {
		return ""
	}
	other, _ := v.candidateWith(v.stranger.mac)
	if other.node != "" || s.hasPassed(v.stranger.at.Add(s.conflictMemoryOf(v))) {
		return ""
	}
	return v.stranger.mac
}

func (a *Agent) conflictMemoryOf(v *vip) time.Duration {
	return conflictMemory * conflictProbeEvery * a.intervalOf(v)
}
