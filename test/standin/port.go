package standin

import (
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// subnets gives each Segment its own, so that tests that share an API server lend each other no witnesses.
var subnets atomic.Uint32

// port is where a node is plugged into a Segment. The Segment's lock guards it.
type port struct {
	node string
	own  netip.Prefix
	mac  string
	// down is set while it has no carrier, and dead from Unplug until kube-vip or an agent starts there.
	down, dead bool
	// second is its address on its second interface, if it has one. onSecond has the VIPs that are there.
	second     netip.Prefix
	secondDown bool
	onSecond   map[netip.Addr]bool
	// added are the addresses that kube-vip has put on the interface. The other two are the agent's.
	added, answered, fenced map[netip.Addr]bool
	// fenceless is set if the agent's fence has no effect.
	fenceless bool
	// agent is the one that runs on the node, or nil. lastAgent is the last to have ended.
	agent, lastAgent *agentNetwork
}

func (s *Segment) port(node string) *port {
	if s.ports == nil {
		s.ports, s.subnet = map[string]*port{}, subnets.Add(1)
	}
	if s.ports[node] == nil {
		high, low, host := byte(s.subnet>>8), byte(s.subnet), byte(len(s.ports)+1)
		s.ports[node] = &port{
			node: node, added: map[netip.Addr]bool{}, onSecond: map[netip.Addr]bool{},
			own: netip.MustParsePrefix(fmt.Sprintf("10.%d.%d.%d/24", high, low, host)),
			mac: net.HardwareAddr{2, 0, 0, high, low, host}.String(),
		}
	}
	return s.ports[node]
}

func (p *port) holds(address netip.Addr) bool {
	up := !p.down && (!p.onSecond[address] || !p.secondDown)
	return up && (p.answered[address] || p.added[address] && (p.fenceless || !p.fenced[address]))
}

// hears is for a claim from another port.
func (p *port) hears(claim decide.Claim) {
	if p.agent == nil || !p.answered[claim.IP] && !p.fenced[claim.IP] {
		return
	}
	select {
	case p.agent.claims <- claim:
	default:
	}
}

func (p *port) linksChanged() {
	if p.agent == nil {
		return
	}
	select {
	case p.agent.linksChanged <- struct{}{}:
	default:
	}
}

// change edits a node's port, and records what that means for each address that it had or has a part in.
func (s *Segment) change(node string, edit func(*port)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.port(node)
	before := []map[netip.Addr]bool{p.added, p.answered}
	edit(p)
	for _, addresses := range append(before, p.added, p.answered) {
		for address := range addresses {
			s.set(address.String(), node, p.holds(address))
		}
	}
}

// SetCarrier takes a node's link down, or brings it back.
func (s *Segment) SetCarrier(node string, up bool) {
	s.change(node, func(p *port) {
		p.down = !up
		p.linksChanged()
	})
}

// SetSecondInterface gives a node a second interface, with or without carrier.
func (s *Segment) SetSecondInterface(node string, up bool) {
	s.change(node, func(p *port) {
		address := p.own.Addr().As4()
		address[1] += 128
		p.second, p.secondDown = netip.PrefixFrom(netip.AddrFrom4(address), p.own.Bits()), !up
		p.linksChanged()
	})
}

// Part stops, or with false restores, all traffic between two nodes. Others still reach both.
func (s *Segment) Part(a, b string, parted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parted == nil {
		s.parted = map[[2]string]bool{}
	}
	s.parted[[2]string{a, b}], s.parted[[2]string{b, a}] = parted, parted
}

func (s *Segment) connects(a, b *port) bool {
	return a != b && !a.down && !b.down && !a.dead && !b.dead && !s.parted[[2]string{a.node, b.node}]
}

// announce tells the clients and the other nodes, if the node may speak of the address.
func (s *Segment) announce(from *port, address netip.Addr) {
	if !from.holds(address) {
		return
	}
	if s.announced == nil {
		s.announced = map[string]string{}
	}
	s.announced[address.String()] = from.node
	for _, other := range s.ports {
		if s.connects(from, other) {
			other.hears(decide.Claim{IP: address, MAC: from.mac, Unasked: true})
		}
	}
}
