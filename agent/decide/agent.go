package decide

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// watchSkew outlasts the time between two agents' news of one change.
const watchSkew = 2 * time.Second

// Options are the operator's choices.
type Options struct {
	Node            string
	KeepConnections bool
	// TakeoverAfter is how long the active node may answer no ping.
	TakeoverAfter time.Duration
	// ARPRate caps announcements and questions, in packets a second. Zero is no cap.
	ARPRate float64
}

// Agent is not safe for concurrent use.
type Agent struct {
	options Options
	vips    map[string]*vip
	// sorted is nil when outdated.
	sorted    []*vip
	byAddress map[netip.Addr]*vip
	// vanished has until when to keep each VIP whose assignment was deleted without having been ended.
	vanished map[string]time.Time

	// These are as last told. present has the interface on which kube-vip has put each address.
	verdicts  map[Address]finding
	reaches   map[Segment]Reach
	linkUp    map[string]bool
	present   map[netip.Addr]string
	connected map[netip.Addr]bool
	services  map[types.NamespacedName]knownService
	apiIsAway bool
	beatAt    time.Time

	// reconnectedAt is when the node last became Connected on each Segment.
	reconnectedAt map[Segment]time.Time
	// startedAt is zero until Start.
	startedAt time.Time
	// lookAgain is that of the last Plan.
	lookAgain time.Time
	budget    budget
	changes   []Change
}

// New returns an Agent that knows no assignment.
func New(options Options) *Agent {
	return &Agent{
		options: options, budget: budget{rate: options.ARPRate},
		vips: map[string]*vip{}, byAddress: map[netip.Addr]*vip{}, vanished: map[string]time.Time{},
		verdicts: map[Address]finding{}, reaches: map[Segment]Reach{}, reconnectedAt: map[Segment]time.Time{},
	}
}

// Start has the agent ask who is active for each assignment that it has been given so far. answered has the addresses
// that the node answers for already, through what an earlier agent has left or through kube-vip.
func (a *Agent) Start(now time.Time, answered map[netip.Addr]bool) {
	a.startedAt = now
	for _, v := range a.inOrder() {
		v.since = now
		if !v.byAgent {
			continue
		}
		active := ""
		if (v.isCandidate || a.isPresent(v)) && answered[v.addresses[0]] {
			active = self
		}
		a.become(now, v, Asking, active, "the agent has started")
	}
}

// SetAssignment takes in a new or changed VIPAssignment that the Screen has let through. It keeps no reference to it.
func (a *Agent) SetAssignment(now time.Time, assignment *v1alpha1.VIPAssignment) {
	v := a.vips[assignment.Name]
	if v == nil {
		v = &vip{state: Released}
	}
	before := v.orders
	a.forget(assignment.Name)
	v.orders = readOrders(assignment, a.options.Node)
	a.vips[v.name] = v
	for _, ip := range v.addresses {
		a.byAddress[ip] = v
	}
	// A node that is no longer listed may still have to answer, on the interface that it has been using.
	if v.link == "" && v.answers() {
		v.link = before.link
	}
	switch {
	case v.isHolder || len(v.next) > 0:
		v.left = leftChain{}
	case len(before.next) > 0:
		v.left = leftChain{link: before.link, next: before.next, until: now.Add(watchSkew)}
	}
	switch {
	case a.startedAt.IsZero():
	case v.term != before.term:
		a.beginEpoch(now, v)
	case v.state == Active && (v.link != before.link || !slices.Equal(v.addresses, before.addresses)):
		v.startRound(now)
	case v.state == Backup && v.isCandidate && !before.isCandidate:
		// It has not listened for the active node so far, so it must not report that as unheard yet.
		v.since = now
	}
}

// DeleteAssignment keeps one that the agents announce for a while, so that nothing moves if it is put back.
// The balancer gives an assignment to kube-vip before it deletes it.
func (a *Agent) DeleteAssignment(now time.Time, name string) {
	v := a.vips[name]
	if v == nil || !v.byAgent {
		a.forget(name)
		return
	}
	if _, known := a.vanished[name]; !known {
		a.vanished[name] = now.Add(record.AgentGrace)
	}
}

// IgnoreAssignment forgets at once one that the Screen no longer lets through.
func (a *Agent) IgnoreAssignment(name string) { a.forget(name) }

func (a *Agent) forget(name string) {
	if known := a.vips[name]; known != nil {
		for _, ip := range known.addresses {
			if a.byAddress[ip] == known {
				delete(a.byAddress, ip)
			}
		}
	}
	delete(a.vips, name)
	delete(a.vanished, name)
	a.sorted = nil
}

func (a *Agent) inOrder() []*vip {
	if a.sorted == nil {
		a.sorted = slices.SortedFunc(maps.Values(a.vips), func(a, b *vip) int { return strings.Compare(a.name, b.name) })
	}
	return a.sorted
}

// IsVIP reports whether any VIPAssignment has an address.
func (a *Agent) IsVIP(ip netip.Addr) bool { return a.byAddress[ip] != nil }

// SetLinks says which interfaces have carrier, and on which of them kube-vip has put each VIP that the node has.
func (a *Agent) SetLinks(now time.Time, up map[string]bool, present map[netip.Addr]string) {
	wasUp := a.linkUp
	a.linkUp, a.present = up, present
	for _, v := range a.inOrder() {
		before, wasKnown := wasUp[a.linkOf(v)]
		switch isUp := up[a.linkOf(v)]; {
		case isUp && wasKnown && !before:
			a.rejoin(now, v, "the link has carrier again")
		case !isUp && before:
			a.doubt(now, v, "the link has lost carrier")
		}
	}
}

// MACChanged takes in that an interface has another hardware address. Clients go on sending to the old one.
func (a *Agent) MACChanged(now time.Time, link string) {
	for _, v := range a.vips {
		if v.state == Active && a.linkOf(v) == link {
			v.startRound(now)
		}
	}
}

// linkOf returns the interface that the assignment gives this node, or else the one on which kube-vip has the address.
func (a *Agent) linkOf(v *vip) string {
	if v.link != "" {
		return v.link
	}
	return a.present[v.addresses[0]]
}

func (a *Agent) isPresent(v *vip) bool {
	return slices.ContainsFunc(v.addresses, func(ip netip.Addr) bool { return a.present[ip] != "" })
}
