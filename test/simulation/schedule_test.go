package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
)

// setup is the kind of cluster that a schedule plays on.
type setup struct {
	timings  kubevip.Timings
	policy   corev1.ServiceExternalTrafficPolicy
	failback string
	// image is that of kube-vip's pods. Without one, they cannot be found.
	image                                     string
	spread, earlyFailover, neverCompetesAgain bool
	skews                                     [mostNodes]time.Duration
	// samePriority puts every VIP on the preferred node, so that no missed renewal shows another's death.
	samePriority bool
	preferred    int
	agents       agentSetup
	// stock has kube-vip hold a global election. There is then one VIP, whose Lease is that election's.
	stock bool
	// shared puts a second Service on each address, with an election of its own.
	shared bool
	// oddNode is the one that has no agent, or cannot fence.
	oddNode   int
	nodeCount int
	// hasGateway is set if the VIPs' network has one that answers pings.
	hasGateway, hasHardRule bool
	arpRate                 float64
}

type agentSetup int

const (
	nowhere agentSetup = iota
	onEveryNode
	missingOnOne
	unfencedOnOne
)

type schedule struct {
	seed uint64
	setup
	faults []fault
	traced bool
}

type fault struct {
	kind      *faultKind
	node      int
	at, lasts time.Duration
	// count is the fault's own parameter, if it has one.
	count int
}

func (f fault) String() string {
	return fmt.Sprintf("%s (n%d, %d) at %.1f s for %.1f s",
		f.kind.name, f.node+1, f.count, f.at.Seconds(), f.lasts.Seconds())
}

// faultKind applies a fault with by = 1, and heals it with by = -1.
type faultKind struct {
	name    string
	scope   scope
	promise *promise
	apply   func(n *node, f fault, by int)
}

// scope says whose kube-vip a fault can keep from holding a VIP.
type scope int

const (
	sparesKubeVip scope = iota
	hitsNode
	// hitsLink is between one node and the API server.
	hitsLink
	hitsAPI
	// hitsAgent spares kube-vip too.
	hitsAgent
)

func (s scope) cutsAPI() bool { return s == hitsLink || s == hitsAPI }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func timings(duration, renewDeadline, retryPeriod int) kubevip.Timings {
	return kubevip.Timings{
		Duration:      time.Duration(duration) * time.Second,
		RenewDeadline: time.Duration(renewDeadline) * time.Second,
		RetryPeriod:   time.Duration(retryPeriod) * time.Second,
	}
}

func newSchedule(seed uint64) schedule {
	r := rand.New(rand.NewPCG(seed, 0))
	const local, cluster = corev1.ServiceExternalTrafficPolicyLocal, corev1.ServiceExternalTrafficPolicyCluster
	s := schedule{seed: seed, setup: setup{
		timings:            timings(15, 10, 2),
		policy:             pick(r, local, local, cluster),
		failback:           pick(r, "10s", "10s", "immediate"),
		image:              pick(r, "kube-vip:v1.2.3", "kube-vip:v1.2.3", "kube-vip:latest", ""),
		spread:             r.IntN(8) == 0,
		earlyFailover:      r.IntN(8) > 0,
		neverCompetesAgain: r.IntN(8) == 0,
	}}
	switch {
	case s.neverCompetesAgain:
		s.image = pick(r, "kube-vip:v1.2.1", "kube-vip:v1.2.1", "kube-vip:latest")
	case r.IntN(4) == 0:
		s.timings, s.image = timings(5, 3, 1), pick(r, "kube-vip:v1.0.4", "")
	}
	if r.IntN(4) == 0 {
		for i := range s.skews {
			s.skews[i] = pick(r, -1, time.Duration(1)) * pick(r, 3*time.Second, 40*time.Second, time.Hour)
		}
	}
	kinds := faultKinds
	s.agents = pick(r, nowhere, nowhere, missingOnOne, unfencedOnOne, onEveryNode, onEveryNode, onEveryNode, onEveryNode)
	s.nodeCount, s.hasGateway, s.arpRate = pick(r, 3, 3, mostNodes), r.IntN(4) > 0, pick[float64](r, 0, 0, 0, 10)
	s.oddNode = r.IntN(s.nodeCount)
	if s.agents != nowhere && s.image == "" && r.IntN(4) > 0 {
		s.image = "kube-vip:latest"
	}
	if s.agentsCanAnnounce() {
		kinds = allFaults
		if r.IntN(10) == 0 {
			s.timings = timings(60, 40, 10)
		}
	}
	for range 1 + r.IntN(4) {
		f := fault{kind: &kinds[r.IntN(len(kinds))], node: r.IntN(s.nodeCount), count: r.IntN(6)}
		f.at = between(r, 0, 40*time.Second)
		// Most of a long fault is a steady state, which costs time and shows little.
		f.lasts = between(r, time.Second, pick[time.Duration](r, 10, 10, 10, 40, 40, 40, 40, 200)*time.Second)
		f.lasts = cmp.Or(fixedLengths[f.kind.name], f.lasts)
		s.faults, s.hasHardRule = append(s.faults, f), s.hasHardRule || f.kind.name == forbidding
	}
	s.samePriority, s.preferred = !s.spread && r.IntN(3) == 0, r.IntN(s.nodeCount)
	s.stock = s.agents == onEveryNode && s.image != "" && !s.neverCompetesAgain && r.IntN(2) == 0
	if s.stock {
		s.spread = false
	}
	s.shared = s.agents == onEveryNode && s.agentsCanAnnounce() && !s.neverCompetesAgain && r.IntN(6) == 0
	return s
}

// onReplica makes a fault of the product. Its pods run on n1 and n2, and a fault drawn for another node strikes both.
func onReplica(apply func(*replica, fault, int)) func(*node, fault, int) {
	return func(n *node, f fault, by int) {
		for _, r := range n.replicas {
			if r.node == n || n.index >= len(n.replicas) {
				apply(r, f, by)
				r.follow()
			}
		}
	}
}

var watchedKinds = []kind{leaseKind, leaseKind, sliceKind, nodeKind, serviceKind, podKind}

var allFaults = slices.Concat(faultKinds, agentFaults)

var faultKinds = []faultKind{
	{"pod fails", hitsNode, podFault, func(n *node, _ fault, by int) { n.failPod(by) }},
	{"pod flaps", hitsNode, podFault, flap},
	{"pod drains", hitsNode, planned, func(n *node, _ fault, by int) { n.draining += by; n.changed() }},
	{"node dies", hitsNode, &promise{gap: takeover}, die},
	{"node dies", hitsNode, &promise{gap: takeover}, die},
	{"two nodes die", hitsNode, &promise{gap: secondTurn}, func(n *node, f fault, by int) {
		die(n, f, by)
		die(n.other(f), f, by)
	}},
	{"node dies, then another's pod fails", hitsNode, nil, func(n *node, f fault, by int) {
		die(n, f, by)
		other := n.other(f)
		n.after(time.Duration(f.count)*time.Second, func() { other.failPod(by) })
	}},
	{"node is cut off", hitsLink, &promise{overlap: brief}, func(n *node, _ fault, by int) {
		n.cutOff += by
		n.changed()
	}},
	{"kube-vip hangs", hitsNode, &promise{}, func(n *node, _ fault, by int) {
		n.kubeVipDown += by
		n.restartKubeVip(by, false)
	}},
	{"kube-vip stops", hitsNode, &promise{}, func(n *node, _ fault, by int) { n.stopKubeVip(by) }},
	{"kube-vip stops with only the gate at work", hitsNode, nil, func(n *node, _ fault, by int) {
		n.stopBalancers(by)
		n.stopKubeVip(by)
	}},
	{"node is cordoned", sparesKubeVip, planned, func(n *node, _ fault, by int) { n.cordons += by; n.changed() }},
	{"priorities are edited", sparesKubeVip, planned, func(n *node, _ fault, _ int) {
		for _, v := range n.vips {
			v.priority = slices.Concat(v.priority[1:], v.priority[:1])
			v.publishService()
		}
	}},
	{"a Service is created", sparesKubeVip, nil, func(n *node, _ fault, by int) {
		if by > 0 && !n.stock {
			n.addVIP(0)
		}
	}},
	{"API stalls", hitsAPI, unnoticed, func(n *node, _ fault, by int) { n.api.stalls += by }},
	{"API refuses", hitsAPI, unnoticed, func(n *node, _ fault, by int) { n.api.refusals += by }},
	{"watch breaks", sparesKubeVip, unnoticed, onReplica(func(r *replica, f fault, by int) {
		r.brokenWatches[watchedKinds[f.count]] += by
	})},
	{"caches are stale", sparesKubeVip, unnoticed, onReplica(func(r *replica, f fault, by int) {
		r.cacheLag += time.Duration(by*(f.count+1)) * time.Second / 2
	})},
	{"webhook is dead", sparesKubeVip, planned, onReplica(func(r *replica, _ fault, by int) { r.webhookDown += by })},
	{"webhook is slow", sparesKubeVip, planned, onReplica(func(r *replica, _ fault, by int) { r.slowWebhooks += by })},
	{"balancer is dead", sparesKubeVip, unnoticed, onReplica(func(r *replica, _ fault, by int) { r.balancerDown += by })},
	{"balancer crashes at its writes", sparesKubeVip, nil, crashAtWrites},
}

func die(n *node, _ fault, by int) {
	n.everFaulty = true
	if n.dead == 0 {
		n.diedAt = n.now
	}
	n.dead += by
	n.followAgents()
	n.restartKubeVip(by, false)
}

// other is the second node of a fault that hits two.
func (n *node) other(f fault) *node { return n.nodes[(n.index+1+f.count%2)%len(n.nodes)] }

func (n *node) stopKubeVip(by int) {
	n.kubeVipDown += by
	n.restartKubeVip(by, true)
}

func (n *node) failPod(by int) {
	n.everFaulty = true
	n.unready += by
	n.changed()
}

func flap(n *node, f fault, by int) {
	const halfPeriod = 2 * time.Second
	for at := time.Duration(0); by > 0 && at < min(f.lasts, 30*time.Second); at += 2 * halfPeriod {
		n.after(at, func() { n.unready++; n.changed() })
		n.after(min(at+halfPeriod, f.lasts), func() { n.unready--; n.changed() })
	}
}

// crashAtWrites restarts both balancers after each write, so that every step of a move is taken by a new process.
func crashAtWrites(n *node, f fault, by int) {
	n.api.onWrite = nil
	if by < 0 {
		return
	}
	// Each crash is a fault of the balancer, which begins and ends.
	isFault := func() {
		for _, v := range n.vips {
			v.noteSpells(true)
		}
	}
	n.api.onWrite = func(*replica) {
		n.logf("the balancers crash")
		for _, r := range n.replicas {
			r.balancerDown++
			r.follow()
			n.after(time.Duration(f.count*f.count)*time.Second/2, func() { r.balancerDown--; r.follow(); isFault() })
		}
		isFault()
	}
}

// restartKubeVip ends the node's kube-vip with by = 1, and lets it start afresh with by = -1.
func (n *node) restartKubeVip(by int, graceful bool) {
	n.knownDead = n.knownDead && n.dead > 0
	if by < 0 && n.dead+n.kubeVipDown == 0 {
		n.restarts++
	}
	for _, e := range n.electors() {
		e.usedUp, e.leftBehind = false, e.leftBehind && n.dead == 0
		e.quit(graceful)
	}
	n.changed()
	for _, r := range n.replicas {
		r.follow()
	}
}
