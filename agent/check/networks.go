package check

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	// askInterval is for a candidate. Most nodes of a large cluster are none, and ask far less often.
	askInterval = 500 * time.Millisecond
	// After so many unanswered questions in a row the result is Missed, and Fails.
	missedAsks, failedAsks = 2, int(record.NetworkCheckPatience / Tick)
	// networkSettles keeps the result at Unsteady until the other nodes have noticed the gateway's return too.
	networkSettles = 2 * time.Second
)

// Ask is one ARP request or neighbour solicitation.
type Ask struct {
	decide.Address
	// MAC is that of the host to ask. Without one, all hosts are asked.
	MAC string
	// IsRetry is set if the last question went unanswered. Pings to LastMAC, if that is known, then make packet loss
	// less likely to pass for silence.
	IsRetry bool
	LastMAC string
}

// Networks is the network check of one node. It is not safe for concurrent use.
type Networks struct {
	node        string
	links       []record.Link
	assignments map[string]*v1alpha1.VIPAssignment
	// outdated is set if the links or the assignments have changed since checked was derived from them.
	outdated bool
	checked  map[decide.Segment]*network
}

// network is the check of one family on one interface.
type network struct {
	record.NetworkCheck
	own netip.Addr
	// nodes are the addresses of the other nodes on the subnet, sorted. They are asked if there is no gateway.
	nodes []netip.Addr
	// lastHost and lastMAC are of the host that answered last.
	lastHost netip.Addr
	lastMAC  string
	// unanswered counts the questions since the last answer.
	unanswered        int
	askedAt, missedAt time.Time
}

// NewNetworks returns a check that knows no interface yet.
func NewNetworks(node string) *Networks {
	return &Networks{node: node, assignments: map[string]*v1alpha1.VIPAssignment{}}
}

// SetLinks takes in the node's interfaces.
func (n *Networks) SetLinks(links []record.Link) { n.links, n.outdated = links, true }

// SetAssignment takes in a VIPAssignment, which the caller must not change afterwards, or with nil forgets one.
func (n *Networks) SetAssignment(name string, assignment *v1alpha1.VIPAssignment) {
	n.assignments[name], n.outdated = assignment, true
	if assignment == nil {
		delete(n.assignments, name)
	}
}

// OwnAddresses returns the node's address on each segment that is checked. Their gateways go to SetGateway.
func (n *Networks) OwnAddresses() map[decide.Segment]netip.Addr {
	n.derive()
	own := make(map[decide.Segment]netip.Addr, len(n.checked))
	for segment, checked := range n.checked {
		own[segment] = checked.own
	}
	return own
}

// SetGateway takes in the gateway of a segment, or the zero address if it has none.
func (n *Networks) SetGateway(segment decide.Segment, gateway netip.Addr) {
	if checked := n.checked[segment]; checked != nil && checked.Gateway != gateway {
		checked.Gateway = gateway
		checked.lastHost, checked.lastMAC = netip.Addr{}, ""
	}
}

// derive finds the networks to check: those that an assignment uses, and that of the default route, which the first
// VIP will most likely use.
func (n *Networks) derive() {
	if !n.outdated {
		return
	}
	before := n.checked
	n.checked, n.outdated = map[decide.Segment]*network{}, false
	for _, link := range n.links {
		for _, own := range link.Addresses {
			nodes, isCandidate := n.partiesOn(own)
			if !link.Up || !link.Default && !isCandidate && len(nodes) == 0 {
				continue
			}
			segment := decide.Segment{Interface: link.Name, Is4: own.Addr().Is4()}
			id := record.Network{Interface: link.Name, Subnet: own.Masked()}
			checked := before[segment]
			if checked == nil || checked.Network != id {
				checked = &network{NetworkCheck: record.NetworkCheck{Network: id, Result: record.Unproven, NeverAnswered: true}}
			}
			checked.own, checked.nodes, checked.Idle = own.Addr(), nodes, !isCandidate
			n.checked[segment] = checked
		}
	}
}

// partiesOn returns the other nodes that the assignments name on the subnet of one of this node's addresses, and
// whether this node has a part in a VIP there.
func (n *Networks) partiesOn(own netip.Prefix) (nodes []netip.Addr, isCandidate bool) {
	ownText, named := own.Addr().String(), map[string]bool{}
	for _, assignment := range n.assignments {
		isOfFamily := func(text string) bool {
			ip, err := netip.ParseAddr(text)
			return err == nil && ip.Is4() == own.Addr().Is4()
		}
		if !slices.ContainsFunc(assignment.Spec.Addresses, isOfFamily) {
			continue
		}
		for _, witness := range assignment.Spec.Witnesses {
			named[witness] = true
		}
		for _, link := range assignment.Spec.Links {
			isCandidate = isCandidate || link.Node == n.node && slices.Contains(link.Addresses, ownText)
			for _, address := range link.Addresses {
				named[address] = true
			}
		}
	}
	for text := range named {
		if ip, err := netip.ParseAddr(text); err == nil && own.Contains(ip) && ip != own.Addr() {
			nodes = append(nodes, ip)
		}
	}
	slices.SortFunc(nodes, netip.Addr.Compare)
	return nodes, isCandidate
}

// Answer takes in that a host has answered a question or a ping.
func (n *Networks) Answer(from decide.Address, mac string) {
	checked := n.checked[from.Segment()]
	if checked == nil || !slices.Contains(checked.hosts(), from.IP) {
		return
	}
	checked.lastHost, checked.lastMAC = from.IP, mac
	checked.unanswered, checked.NeverAnswered = 0, false
}

// Round judges each network, and passes the questions that are due to send, which reports whether it has sent one.
func (n *Networks) Round(now time.Time, send func(Ask) bool) {
	n.derive()
	for _, checked := range n.checked {
		checked.judge(now)
		if checked.isDue(now) && send(checked.question()) {
			checked.askedAt = now
			checked.unanswered++
		}
	}
}

// IsIdle reports whether the next round may come up to a second late.
func (n *Networks) IsIdle() bool {
	for _, checked := range n.checked {
		if !checked.Idle || checked.isRetrying() {
			return false
		}
	}
	return true
}

// Results returns the result for each network, sorted.
func (n *Networks) Results() (results []record.NetworkCheck) {
	n.derive()
	for _, checked := range n.checked {
		results = append(results, checked.NetworkCheck)
	}
	slices.SortFunc(results, func(a, b record.NetworkCheck) int {
		return cmp.Or(cmp.Compare(a.Interface, b.Interface), a.Subnet.Compare(b.Subnet))
	})
	return results
}

// hosts are those whose answer counts.
func (n *network) hosts() []netip.Addr {
	if n.Gateway.IsValid() {
		return []netip.Addr{n.Gateway}
	}
	return n.nodes
}

func (n *network) judge(now time.Time) {
	switch {
	case len(n.hosts()) == 0:
		n.Result, n.unanswered = record.Unproven, 0
	case n.unanswered >= failedAsks:
		n.Result, n.missedAt = record.Fails, now
	case n.unanswered >= missedAsks:
		n.Result, n.missedAt = record.Missed, now
	case n.NeverAnswered:
		n.Result = record.Unproven
	case now.Sub(n.missedAt) < networkSettles:
		n.Result = record.Unsteady
	default:
		n.Result = record.Passes
	}
}

func (n *network) isRetrying() bool { return n.unanswered > 0 && n.Result != record.Fails }

func (n *network) isDue(now time.Time) bool {
	interval := askInterval
	if n.Idle {
		interval = record.IdleNetworkCheckInterval
	}
	// Half a tick allows for a round that comes a little early.
	return len(n.hosts()) > 0 && (n.isRetrying() || now.Sub(n.askedAt) >= interval-Tick/2)
}

// question goes by unicast to the host that answered last. A retry is a broadcast, since the gateway's address may have
// passed to another router. Without a gateway, each retry asks the next node.
func (n *network) question() Ask {
	hosts := n.hosts()
	last := slices.Index(hosts, n.lastHost)
	ask := Ask{IsRetry: n.isRetrying()}
	ask.Interface = n.Interface
	ask.IP = hosts[(max(last, 0)+n.unanswered)%len(hosts)]
	if ask.IP == n.lastHost {
		ask.LastMAC = n.lastMAC
	}
	if n.unanswered == 0 {
		ask.MAC = ask.LastMAC
	}
	return ask
}
