// Package decide holds all of the agent's decisions. It is pure: no I/O and no clock.
//
// An Agent is told what happens, and Next says what the node should do about it. It decides no placement.
package decide

import (
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// Options are the operator's choices.
type Options struct {
	Node            string
	KeepConnections bool
	// ARPRate caps announcements and questions, in packets a second. Zero is no cap.
	ARPRate float64
}

// Address is an IP address on one of this node's interfaces' networks.
type Address struct {
	Interface string
	IP        netip.Addr
}

// Peer is a node to ping.
type Peer struct {
	Address
	MAC string
	// Witnesses are other nodes on the same network.
	Witnesses []netip.Addr
}

// Verdict is what pings say about a Peer.
type Verdict int

// The verdicts.
const (
	// Unheard has never answered.
	Unheard Verdict = iota
	Alive
	// Dead has fallen silent while a witness went on answering. DeadWithoutWitness never had one.
	Dead
	DeadWithoutWitness
)

type finding struct {
	verdict   Verdict
	lastHeard time.Time
}

// Announcement is one gratuitous ARP or unsolicited neighbour advertisement. No Interface means the one that has it.
type Announcement struct {
	Address
	// AsReply alternates, because some devices heed only requests and some only replies.
	AsReply bool
}

// Claim is another host's word that it has an address.
type Claim struct {
	IP  netip.Addr
	MAC string
	// Unasked tells an announcement from an answer. An address that a dead kube-vip has left behind only answers.
	Unasked bool
}

// Plan is what the node should do. The first five fields are the whole of what should be in force, and must be so
// before any packet of the next two is sent.
type Plan struct {
	Answer []Address
	// IPv6PrefixLengths has those with which kube-vip would add the addresses of Answer, where they are known.
	IPv6PrefixLengths map[netip.Addr]int
	Fence             []netip.Addr
	// Forward has, for a VIP, the former holder that gets the packets of connections that this node does not know.
	Forward map[netip.Addr]Address
	Ping    []Peer

	Announce []Announcement
	// Ask are addresses to look for, and any answer goes to Heard. No Interface means the one that has the address.
	Ask []Address

	// Count are the VIPs whose open connections SetConnected should be told of.
	Count []netip.Addr
	// Interfaces are those that the report must cover, if they exist, even without an address.
	Interfaces []string
	StoodDown  bool
	Reports    map[string]record.VIPReport
	// HeartbeatPeriod is how often to renew the agent's Lease. A changed report is written at once.
	HeartbeatPeriod time.Duration
	// LookAgain is when to call Next if nothing happens, or zero.
	LookAgain time.Time
}

// Agent is not safe for concurrent use.
type Agent struct {
	options Options
	vips    map[string]*vip
	// sorted is nil when outdated.
	sorted    []*vip
	byAddress map[netip.Addr]*vip
	verdicts  map[Address]finding
	// linkUp, present and connected are as last told.
	linkUp             map[string]bool
	present, connected map[netip.Addr]bool
	control            control
	budget             budget
	// stagger differs from node to node, so that two that have yielded to each other do not both resume.
	stagger time.Duration
}

// New returns an Agent that is stood down until it hears of a balancer.
func New(options Options) *Agent {
	return &Agent{
		options: options, vips: map[string]*vip{}, byAddress: map[netip.Addr]*vip{}, verdicts: map[Address]finding{},
		control: control{withoutBalancer: record.BalancerGrace}, budget: budget{rate: options.ARPRate},
		stagger: time.Duration(crc32.ChecksumIEEE([]byte(options.Node))%16) * 10 * time.Millisecond,
	}
}

// SetAssignment takes in a new or changed VIPAssignment, and keeps no reference to it.
func (a *Agent) SetAssignment(now time.Time, assignment *v1alpha1.VIPAssignment) {
	known, v := a.vips[assignment.Name], &vip{orders: readOrders(assignment, a.options.Node)}
	v.memory, v.termBegan = newMemory(now), now
	if known != nil && known.term == v.term {
		v.memory, v.termBegan = known.memory, known.termBegan
	}
	if known != nil && (known.link != v.link || !slices.Equal(known.addresses, v.addresses)) {
		v.announceAfresh(now)
	}
	v.backing.doubts = true
	if known != nil {
		v.backing, v.addedAt = known.backing, known.addedAt
		// The balancer knows best which kube-vip has the Lease.
		switch {
		case known.term == v.term || v.isVacant:
		case !v.isNamed:
			v.backing.doubts = true
		case v.backing.role == givingWay:
			// An agent that has lost its watch may still answer by the last term.
			v.backing.become(now, idle, 0, newcomerAnnouncements)
		}
	}
	// Clients have another node in their caches, and kube-vip would tell them only at its next tick.
	v.resumes = known != nil && !v.byAgent && v.isNamed && (known.resumes || known.byAgent && !known.shouldAnswer())
	a.DeleteAssignment(assignment.Name)
	if known != nil && known.holder.Address != v.holder.Address {
		v.armed, v.backing.armed = false, false
	}
	if known != nil && !v.isHolder && len(v.next) == 0 {
		v.left = known.left
		if len(known.next) > 0 {
			v.left = leftChain{link: known.link, next: known.next, until: now.Add(watchSkew)}
		}
	}
	a.vips[v.name] = v
	for _, ip := range v.addresses {
		a.byAddress[ip] = v
	}
}

// DeleteAssignment forgets a VIPAssignment.
func (a *Agent) DeleteAssignment(name string) {
	if known := a.vips[name]; known != nil {
		for _, ip := range known.addresses {
			if a.byAddress[ip] == known {
				delete(a.byAddress, ip)
			}
		}
	}
	delete(a.vips, name)
	a.sorted = nil
}

// IsVIP reports whether any VIPAssignment has an address.
func (a *Agent) IsVIP(ip netip.Addr) bool { return a.byAddress[ip] != nil }

// SetLinks says which interfaces have carrier, and which VIPs kube-vip has put on one.
func (a *Agent) SetLinks(now time.Time, up map[string]bool, present map[netip.Addr]bool) {
	var returned []string
	for link, isUp := range up {
		if isUp && a.linkUp != nil && !a.linkUp[link] {
			returned = append(returned, link)
		}
	}
	for _, v := range a.vips {
		// A node with no part in the VIP is not told its link.
		if slices.Contains(returned, v.link) || v.link == "" && len(returned) > 0 {
			v.carrierReturned(now)
		}
		appears := func(ip netip.Addr) bool { return present[ip] && !a.present[ip] }
		if a.linkUp != nil && !a.control.apiAnswers && slices.ContainsFunc(v.addresses, appears) {
			v.contestAt = now.Add(kubeVipSettles)
		}
		if has := v.isAmong(present); a.linkUp != nil && has != a.isPresent(v) {
			v.addressChanged(now, has, a.control.apiAnswers)
		}
	}
	a.linkUp, a.present = up, present
}

// MACChanged takes in that an interface has another hardware address. Clients go on sending to the old one.
func (a *Agent) MACChanged(now time.Time, link string) {
	for _, v := range a.vips {
		if v.link == link && v.shouldAnswer() {
			v.announceAfresh(now)
		}
	}
}

// SetConnected says which of the Plan's Count have been counted, and for each whether it has a connection.
func (a *Agent) SetConnected(connected map[netip.Addr]bool) { a.connected = connected }

// SetVerdict takes in a change in what pings say about a Peer, which last answered at lastHeard.
func (a *Agent) SetVerdict(now time.Time, peer Address, verdict Verdict, lastHeard time.Time) {
	// A node that comes back may still think that it holds what it held.
	if verdict == Alive && a.verdicts[peer].verdict != Alive {
		for _, v := range a.vips {
			if v.tookOver && v.holder.Address == peer || v.isHolder && v.former.Address == peer {
				v.announceAfresh(now)
			}
		}
	}
	a.verdicts[peer] = finding{verdict, lastHeard}
}

// Heard takes in a Claim, and reports whether to call Next: most are kube-vip's, on the node that holds the address.
func (a *Agent) Heard(now time.Time, claim Claim) bool {
	switch v := a.byAddress[claim.IP]; {
	case v == nil:
		return false
	case !v.byAgent || a.control.stoodDown():
		return a.heardWhileBacking(now, v, claim)
	default:
		return v.heard(now, claim.MAC, a.control.apiAnswers)
	}
}

// Next returns what the node should do now. It counts the Plan's packets as sent.
func (a *Agent) Next(now time.Time) Plan {
	plan := Plan{
		Forward: map[netip.Addr]Address{}, Reports: map[string]record.VIPReport{},
		StoodDown: a.control.stoodDown(), HeartbeatPeriod: record.IdleHeartbeatPeriod,
	}
	if a.sorted == nil {
		a.sorted = slices.SortedFunc(maps.Values(a.vips), func(a, b *vip) int { return strings.Compare(a.name, b.name) })
	}
	var waiting, backed []*vip
	for _, v := range a.sorted {
		if v.named != "" && !slices.Contains(plan.Interfaces, v.named) {
			plan.Interfaces = append(plan.Interfaces, v.named)
		}
		if v.isHolder || v.isStandby || v.isDraining || a.isPresent(v) || a.control.balancerIsLate(now) {
			plan.HeartbeatPeriod = record.HeartbeatPeriod
		}
		if !v.byAgent || plan.StoodDown {
			v.memory = newMemory(now)
			if v.isForbidden {
				plan.Fence = append(plan.Fence, v.addresses...)
				continue
			}
			a.back(now, v, &plan)
			if v.isBacked {
				backed = append(backed, v)
			}
		}
		var sends bool
		switch {
		case plan.StoodDown:
		case v.byAgent:
			sends = a.decide(now, v, &plan)
		default:
			sends = a.observeKubeVip(now, v, &plan)
		}
		if sends {
			waiting = append(waiting, v)
		}
	}
	a.send(now, waiting, &plan)
	a.sendForBacking(now, backed, &plan)
	if !plan.StoodDown && !a.control.balancerIsLate(now) {
		plan.lookAgainAt(a.control.lateAt())
	}
	maps.DeleteFunc(a.verdicts, func(peer Address, _ finding) bool { return !plan.pings(peer) })
	return plan
}

func (a *Agent) isPresent(v *vip) bool { return v.isAmong(a.present) }

func (v *vip) isAmong(addresses map[netip.Addr]bool) bool {
	return slices.ContainsFunc(v.addresses, func(ip netip.Addr) bool { return addresses[ip] })
}

func (p *Plan) answer(v *vip, ip netip.Addr) {
	p.Answer = append(p.Answer, Address{Interface: v.link, IP: ip})
	if ip.Is4() || v.ipv6PrefixLength == 0 {
		return
	}
	if p.IPv6PrefixLengths == nil {
		p.IPv6PrefixLengths = map[netip.Addr]int{}
	}
	p.IPv6PrefixLengths[ip] = v.ipv6PrefixLength
}

func (p *Plan) pings(peer Address) bool {
	return slices.ContainsFunc(p.Ping, func(known Peer) bool { return known.Address == peer })
}

func (p *Plan) ping(peer Peer) {
	if peer.IP.IsValid() && !p.pings(peer.Address) {
		p.Ping = append(p.Ping, peer)
	}
}

func (p *Plan) lookAgainAt(at time.Time) {
	if p.LookAgain.IsZero() || at.Before(p.LookAgain) {
		p.LookAgain = at
	}
}
