package decide

import "time"

const (
	// questionSpacing passes between two questions of one round, and is the least that the last one is given.
	questionSpacing = 100 * time.Millisecond
	// fewestQuestions must go unanswered before anything is concluded, however long a cap makes that take.
	fewestQuestions = 3
)

// doubt is rule 5: something may have happened on the wire that this node has not heard.
func (a *Agent) doubt(now time.Time, v *vip, cause string) {
	if v.state == Active || v.state == Backup || v.state == Asking {
		a.become(now, v, Asking, v.active, cause)
	}
}

// rejoin is rule 5 for a node that is back on the network.
func (a *Agent) rejoin(now time.Time, v *vip, cause string) {
	hasNewEpoch := v.state == Active && v.isHolder && !v.ready && now.Sub(v.since) < young
	switch {
	case hasNewEpoch:
		// The former holder may not have seen that epoch yet, and its answer would pass for a takeover.
		v.startRound(now)
	case v.state == Leaving:
		// Its earlier questions could not reach its successor, so it starts to ask afresh.
		a.become(now, v, Leaving, v.active, cause)
	default:
		a.doubt(now, v, cause)
	}
}

// whileAsking asks each other candidate by unicast, so that a restart costs the network no broadcast.
// An answer goes to Heard, which ends the asking.
func (s *step) whileAsking(v *vip) {
	switch {
	case s.linkOf(v) == "" || v.isVacant:
		s.become(s.now, v, Backup, v.holderMAC, "this node has no part in it")
	case s.isCutOff(v):
		// The asking begins when the node is back.
	case len(v.others) == 0, v.sent >= fewestQuestions && !s.now.Before(v.sendAt):
		s.endAsking(v)
	default:
		s.sendWhenDue(v, packets{count: len(v.others), send: (*step).askCandidates})
	}
}

func (s *step) askCandidates(v *vip) {
	for _, other := range v.others {
		s.ask(v, other.mac)
	}
	v.sendAt, v.sent = s.now.Add(questionSpacing), v.sent+1
}

// endAsking goes back to what the node believed before, or else to the assignment.
func (s *step) endAsking(v *vip) {
	const cause = "no other candidate answered for it"
	hasAskedSinceStart := v.since.Equal(s.startedAt)
	hasAnsweredAllAlong := v.active == self && v.isHolder && v.ready && hasAskedSinceStart
	switch {
	case hasAnsweredAllAlong:
		// Only the agent is new. No client has to follow, so the quick repeats would be wasted broadcasts.
		s.become(s.now, v, Active, self, cause)
		v.skipQuickRepeats()
	case v.active == self, v.active == "" && v.isHolder:
		s.become(s.now, v, Active, self, cause)
	case v.active == "":
		s.become(s.now, v, Backup, v.holderMAC, cause)
	default:
		s.become(s.now, v, Backup, v.active, cause)
	}
}
