package decide

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// State is this node's part in one VIP.
type State string

// The states.
const (
	// Released leaves the VIP to kube-vip.
	Released State = "Released"
	// Forbidden fences because of a hard rule.
	Forbidden State = "Forbidden"
	// Asking goes on answering or fencing as before, and asks the candidates which of them is active.
	Asking State = "Asking"
	// Backup fences, and watches the active node.
	Backup State = "Backup"
	// Active answers and announces.
	Active State = "Active"
	// Leaving was active before the present epoch. It answers until its successor does, and does not announce.
	Leaving State = "Leaving"
)

// self stands for this node where a MAC address would.
const self = "self"

// vip is one VIPAssignment's orders, and all that the agent remembers about it.
type vip struct {
	orders

	state State
	// active is the MAC address of the host that is believed to answer, or self, or "" if none is known.
	active string
	// since is when state or active last changed. For an Active node it is when it first announced,
	// and for a Backup it is no earlier than when it became a candidate.
	since time.Time
	// pinged is set once the active node has answered a ping. claimedAt is when it last announced or answered for the
	// VIP, or zero. Both start afresh when another node becomes active.
	pinged    bool
	claimedAt time.Time

	// sendAt is when the next announcement or question is due, and sent counts those of the present round.
	sendAt time.Time
	sent   int
	// askedAt is when a backup sent the first question of the present round.
	askedAt time.Time
	// tookOverForPodsAt is when this node last took over from one without a pod.
	tookOverForPodsAt time.Time

	// These records are replaced whole.
	takeover takeover
	stranger stranger
	left     leftChain
}

// takeover is how this node became active, if not by an epoch.
type takeover struct {
	cause     record.TakeoverCause
	witnessed bool
	// at is when it took over, and lastHeard when it had last heard the node before it.
	at, lastHeard time.Time
}

// stranger is the last host to claim the address that is no candidate. It did so first at firstAt, and last at at.
// Its present run of frequent claims began at since.
type stranger struct {
	mac                string
	firstAt, since, at time.Time
}

// leftChain is where a node that has left the chain, or become its end, goes on passing packets for a moment. Others
// may learn of that later, and a packet that ended here would reset a connection of the node that came after it.
type leftChain struct {
	link  string
	next  []netip.Addr
	until time.Time
}

func (v *vip) answers() bool {
	return v.state == Active || v.state == Leaving || v.state == Asking && v.active == self
}

// followsProtocol reports whether the five rules decide what the node does.
func (v *vip) followsProtocol() bool { return v.state != Released && v.state != Forbidden }

// become is the one place that changes the state or the active node.
func (a *Agent) become(now time.Time, v *vip, state State, active, cause string) {
	if state != v.state || active != v.active {
		other, _ := v.candidateWith(active)
		change := Change{Name: v.name, From: v.state, To: state, Active: cmp.Or(other.node, active), Cause: cause}
		if active == self {
			change.Active = a.options.Node
		}
		a.changes = append(a.changes, change)
	}
	if active != v.active {
		v.forgetSignals()
	}
	v.state, v.active, v.since = state, active, now
	v.startRound(now)
	if state == Backup {
		v.startRound(now.Add(a.intervalOf(v) / questionsPerInterval))
	}
}

func (v *vip) forgetSignals() {
	v.pinged, v.claimedAt, v.takeover = false, time.Time{}, takeover{}
}

func (v *vip) startRound(at time.Time) {
	v.sendAt, v.sent, v.askedAt = at, 0, time.Time{}
}

func (v *vip) sendNoLaterThan(at time.Time) {
	if at.Before(v.sendAt) {
		v.sendAt = at
	}
}

// beginEpoch is rule 1.
func (a *Agent) beginEpoch(now time.Time, v *vip) {
	const cause = "the assignment has a new epoch"
	v.forgetSignals()
	switch {
	case v.isForbidden:
		a.become(now, v, Forbidden, "", cause)
	case !v.byAgent:
		a.become(now, v, Released, "", cause)
	case v.isHolder:
		a.become(now, v, Active, self, cause)
	case v.answers() && !v.isVacant:
		a.become(now, v, Leaving, v.holderMAC, cause)
	default:
		a.become(now, v, Backup, v.holderMAC, cause)
	}
}

// advance takes a VIP through as many states as the present calls for.
func (s *step) advance(v *vip) {
	switch whyReleased := s.whyReleased(v); {
	case v.isForbidden && v.state != Forbidden:
		s.become(s.now, v, Forbidden, "", "a hard rule forbids this node")
	case v.isForbidden:
	case whyReleased != "" && v.state != Released:
		s.become(s.now, v, Released, "", whyReleased)
	case whyReleased == "" && !v.followsProtocol():
		s.become(s.now, v, Asking, "", "the assignment applies again")
	}
	for state := State(""); state != v.state; {
		state = v.state
		switch state {
		case Asking:
			s.whileAsking(v)
		case Backup:
			s.whileBackup(v)
		case Active:
			s.whileActive(v)
		case Leaving:
			s.whileLeaving(v)
		case Released, Forbidden:
		}
	}
}

// whyReleased says why the VIP is left to kube-vip, or returns "".
func (s *step) whyReleased(v *vip) string {
	switch {
	case !v.byAgent:
		return "kube-vip announces it"
	case !s.balancerRuns(s.now) && s.isGivenUp(v):
		return "no Service has the address, and no balancer runs"
	}
	return ""
}
