package standin

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

const (
	pingInterval = 50 * time.Millisecond
	// missedPings makes the agent's default of 0.7 s.
	missedPings = 14
)

// pinger is an agent.Pinger on a Segment. It counts rounds and not time, so a busy machine is no verdict.
type pinger struct {
	segment  *Segment
	node     string
	verdicts chan agent.PeerVerdict
	reaches  chan agent.SegmentReach
	stop     context.CancelFunc

	mu    sync.Mutex
	peers map[decide.Address]watchedPeer
	// isolated has the segments on which it was last found to be.
	isolated map[decide.Segment]bool
}

type watchedPeer struct {
	witnesses  []netip.Addr
	verdict    decide.Verdict
	missed     int
	heardAt    time.Time
	hadWitness bool
}

func (s *Segment) newPinger(node string) *pinger {
	ctx, stop := context.WithCancel(context.Background())
	p := &pinger{segment: s, node: node, verdicts: make(chan agent.PeerVerdict), stop: stop}
	p.reaches, p.isolated = make(chan agent.SegmentReach), map[decide.Segment]bool{}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, reach := range p.judgeReach() {
			select {
			case p.reaches <- reach:
			case <-ctx.Done():
			}
		}
		for _, verdict := range p.round() {
			select {
			case p.verdicts <- verdict:
			case <-ctx.Done():
			}
		}
	}, pingInterval)
	return p
}

func (p *pinger) Watch(peers []decide.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.peers
	p.peers = map[decide.Address]watchedPeer{}
	for _, peer := range peers {
		watched := before[peer.Address]
		watched.witnesses = slices.DeleteFunc(slices.Clone(peer.Witnesses), func(ip netip.Addr) bool { return ip == peer.IP })
		p.peers[peer.Address] = watched
	}
}

func (p *pinger) Verdicts() <-chan agent.PeerVerdict { return p.verdicts }

func (p *pinger) Reaches() <-chan agent.SegmentReach { return p.reaches }

func (p *pinger) judgeReach() (changes []agent.SegmentReach) {
	p.mu.Lock()
	defer p.mu.Unlock()
	hadWitness, hearsAny := map[decide.Segment]bool{}, map[decide.Segment]bool{}
	for address, peer := range p.peers {
		segment := address.Segment()
		hadWitness[segment] = hadWitness[segment] || peer.hadWitness
		hearsAny[segment] = hearsAny[segment] || p.hears(address.IP) || slices.ContainsFunc(peer.witnesses, p.hears)
	}
	before := p.isolated
	p.isolated = map[decide.Segment]bool{}
	for segment, hears := range hearsAny {
		p.isolated[segment] = !hears && (hadWitness[segment] || before[segment])
		if p.isolated[segment] && !before[segment] {
			changes = append(changes, agent.SegmentReach{Segment: segment, Reach: decide.Isolated})
		} else if before[segment] && hears {
			changes = append(changes, agent.SegmentReach{Segment: segment, Reach: decide.Connected})
		}
	}
	return changes
}

func (p *pinger) Close() error {
	p.stop()
	return nil
}

func (p *pinger) round() (changes []agent.PeerVerdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for address, peer := range p.peers {
		before, witnessed := peer.verdict, slices.ContainsFunc(peer.witnesses, p.hears)
		peer.missed, peer.hadWitness = peer.missed+1, peer.hadWitness || witnessed
		switch {
		case p.hears(address.IP):
			peer.verdict, peer.missed, peer.heardAt = decide.Alive, 0, time.Now()
		case peer.hadWitness && !witnessed:
			peer.missed = 0 // it is this node that is cut off
		case peer.verdict != decide.Alive || peer.missed < missedPings:
		case witnessed:
			peer.verdict = decide.Dead
		default:
			peer.verdict = decide.DeadWithoutWitness
		}
		p.peers[address] = peer
		if peer.verdict != before {
			changes = append(changes, agent.PeerVerdict{Peer: address, Verdict: peer.verdict, LastHeard: peer.heardAt})
		}
	}
	return changes
}

func (p *pinger) hears(ip netip.Addr) bool {
	s := p.segment
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.ports {
		if other.own.Addr() == ip {
			return s.connects(s.port(p.node), other)
		}
		own := s.port(p.node)
		if other.second.Addr() == ip {
			return s.connects(own, other) && !own.secondDown && !other.secondDown
		}
	}
	return false
}
