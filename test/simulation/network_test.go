package simulation

import (
	"net/netip"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// This file is the VIPs' network: who hears whom, announcements, questions and pings.

const (
	hop           = time.Millisecond
	arpTick       = 3 * time.Second
	pingInterval  = 50 * time.Millisecond
	takeoverAfter = 700 * time.Millisecond
)

// onNetwork reports whether clients reach the node.
func (n *node) onNetwork() bool { return n.dead+n.paused+n.noCarrier+n.isolated == 0 }

func (n *node) reaches(other *node) bool {
	return n.onNetwork() && other.onNetwork() && n.partitioned[other.index] == 0
}

func (w *world) vipAt(ip netip.Addr) *vip { return w.vips[ip.As4()[3]-1] }

func (w *world) nodeWith(ip netip.Addr) *node { return w.nodes[ip.As4()[3]-1] }

// answers is what it means for a node to hold a VIP.
func (n *node) answers(v *vip) bool {
	return n.answered.has(v) || v.onNode(n, (*elector).isOnInterface) && !n.fenced.has(v)
}

func (w *world) isLost() bool { return w.lossy > 0 && w.rand.IntN(5) == 0 }

// tick is kube-vip's announcement of an address that it has.
func (e *elector) tick() {
	if !e.hasAddress {
		e.ticking = false
		return
	}
	if n := e.node; n.cannotFence || !(n.fenced | n.answered).has(e.vip) {
		e.vip.announce(e.node)
	}
	e.after(arpTick, e.tick)
}

func (v *vip) announce(from *node) {
	switch {
	case v.cached == from, !from.onNetwork() || v.isLost():
	default:
		v.logf("the client has %s at %s", v.name, from.name)
		v.cached = from
		v.switches++
		v.account()
	}
	v.synced(func(a *agent) { a.claim(v, from, true) })
}

func (v *vip) ask(asker *agent, mac string) {
	for _, n := range v.nodes {
		if (mac == "" || mac == n.mac) && n.answers(v) && !v.isLost() {
			asker.claim(v, n, false)
		}
	}
}

// claim carries a node's word that it has a VIP to an agent.
func (a *agent) claim(v *vip, from *node, unasked bool) {
	if from == a.node || !a.started || !from.reaches(a.node) || a.isLost() {
		return
	}
	a.later(hop, func() {
		if a.decider.Heard(a.time(), decide.Claim{IP: v.ip, MAC: from.mac, Unasked: unasked}) {
			a.step()
		}
	})
}

// peer is a node that an agent pings. No ping is played: a verdict is worked out when the network changes.
type peer struct {
	decide.Peer
	verdict    decide.Verdict
	hadWitness bool
	// due is the verdict that comes if the network stays as it is, and round voids the timer of an earlier one.
	due   decide.Verdict
	round int
}

func (a *agent) watch(wanted []decide.Peer) {
	same := func(p *peer, q decide.Peer) bool {
		return p.Address == q.Address && slices.Equal(p.Witnesses, q.Witnesses)
	}
	if slices.EqualFunc(a.peers, wanted, same) {
		return
	}
	known := a.peers
	a.peers = nil
	for _, want := range wanted {
		p := &peer{}
		if i := slices.IndexFunc(known, func(p *peer) bool { return p.Address == want.Address }); i >= 0 {
			p = known[i]
		}
		p.Peer, a.peers = want, append(a.peers, p)
	}
	a.listen()
}

// listen must be called whenever the network or the peers have changed.
func (a *agent) listen() {
	reached := func(ip netip.Addr) bool { return a.node.reaches(a.nodeWith(ip)) }
	hearsAny := a.hasGateway && a.node.onNetwork()
	for _, p := range a.peers {
		isWitness := func(ip netip.Addr) bool { return ip != p.IP && ip != a.node.ip }
		witnessed := a.hasGateway && a.node.onNetwork() ||
			slices.ContainsFunc(p.Witnesses, func(ip netip.Addr) bool { return isWitness(ip) && reached(ip) })
		p.hadWitness = p.hadWitness && (a.hasGateway || slices.ContainsFunc(p.Witnesses, isWitness)) || witnessed
		a.hadWitness, hearsAny = a.hadWitness || witnessed, hearsAny || witnessed || reached(p.IP)
		due, wait := p.verdict, takeoverAfter
		switch {
		case reached(p.IP):
			due, wait = decide.Alive, hop
		case p.verdict != decide.Alive:
		case witnessed:
			due = decide.Dead
		case !p.hadWitness:
			due = decide.DeadWithoutWitness
		}
		if due == p.due {
			continue
		}
		p.due, p.round = due, p.round+1
		if due == p.verdict {
			continue
		}
		round := p.round
		a.later(wait+between(a.rand, 0, pingInterval), func() {
			if p.round == round && slices.Contains(a.peers, p) {
				a.logf("the agent on %s finds %s %s", a.node.name, a.nodeWith(p.IP).name, verdictNames[due])
				p.verdict = due
				a.decider.SetVerdict(a.time(), p.Address, due, a.time().Add(-wait))
				a.step()
			}
		})
	}
	a.judgeReach(hearsAny)
}

func (a *agent) judgeReach(hearsAny bool) {
	if len(a.peers) == 0 {
		a.reach, a.reachDue, a.hadWitness, a.hadHost = decide.Connected, decide.Connected, false, false
		return
	}
	due, wait := decide.Connected, hop+between(a.rand, 0, pingInterval)
	if a.hadWitness && !hearsAny {
		due, wait = decide.Isolated, takeoverAfter/2
	}
	a.hadHost = a.hadHost || hearsAny
	if !a.hadHost {
		due, wait = decide.Unproven, takeoverAfter/2
	}
	if due == a.reachDue {
		return
	}
	a.reachDue = due
	a.later(wait, func() {
		if a.reachDue == due && a.reach != due {
			a.reach = due
			a.decider.SetReach(a.time(), decide.Segment{Interface: interfaceName, Is4: true}, due)
			a.step()
		}
	})
}

var verdictNames = map[decide.Verdict]string{
	decide.Alive: "alive", decide.Dead: "dead", decide.DeadWithoutWitness: "dead, without a witness",
}
