package liveness

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/probe"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// Taking a live holder for dead puts its VIPs on two nodes. Taking a live target for dead costs only a detour,
	// and a failover is waiting.
	holderTimeout, targetTimeout = 500 * time.Millisecond, 50 * time.Millisecond
	// witnesses is how many other nodes are asked, to tell a node's silence from our own.
	witnesses = 4
	// cacheLife is how long one probe or heartbeat reading serves for all the Leases that ask about a node.
	cacheLife = time.Second
)

// Prober reports, for each host and port, whether a machine answers there in time.
type Prober func(ctx context.Context, timeout time.Duration, addresses ...string) []bool

// ProbeTCP is the Prober that opens a connection. A refusal is an answer: the machine is there.
func ProbeTCP(ctx context.Context, timeout time.Duration, addresses ...string) []bool {
	return probeAll(ctx, timeout, addresses, func(ctx context.Context, address netip.AddrPort) bool {
		err := probe.TCP(ctx, address, timeout)
		return err == nil || errors.Is(err, syscall.ECONNREFUSED)
	})
}

// ProbeTLS is the Prober that begins a TLS handshake. Anything but a timeout is an answer: a kubelet that restarts
// refuses the connection, while the kernel of a frozen node accepts it for a kubelet that then says nothing.
func ProbeTLS(ctx context.Context, timeout time.Duration, addresses ...string) []bool {
	return probeAll(ctx, timeout, addresses, func(ctx context.Context, address netip.AddrPort) bool {
		return !errors.Is(probe.TLS(ctx, address, timeout), context.DeadlineExceeded)
	})
}

// attempt reports whether one connection was answered.
type attempt func(context.Context, netip.AddrPort) bool

func probeAll(ctx context.Context, timeout time.Duration, addresses []string, try attempt) []bool {
	answered := make([]bool, len(addresses))
	var probes sync.WaitGroup
	for i, text := range addresses {
		if address, err := netip.ParseAddrPort(text); err == nil {
			probes.Go(func() { answered[i] = answersAnyAttempt(ctx, address, timeout, try) })
		}
	}
	probes.Wait()
	return answered
}

func answersAnyAttempt(ctx context.Context, address netip.AddrPort, timeout time.Duration, try attempt) bool {
	// The kernel repeats a lost SYN only after a second, so fresh connections stand in for that.
	// With a fifth of all packets lost, three attempts would all fail one time in twenty.
	const attempts = 12
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var answered atomic.Bool
	for number := range time.Duration(attempts) {
		defer time.AfterFunc(number*timeout/20, func() {
			if try(ctx, address) {
				answered.Store(true)
				cancel()
			}
		}).Stop()
	}
	<-ctx.Done()
	return answered.Load()
}

// cached is a result that one caller looks up while the others wait.
type cached[T any] struct {
	mu    sync.Mutex
	at    time.Time
	value T
}

func (c *cached[T]) get(t *Tracker, lookUp func() (T, error)) (value T, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at.IsZero() || t.Clock.Since(c.at) >= cacheLife {
		value, err = lookUp()
		if err != nil {
			return value, err
		}
		c.at, c.value = t.Clock.Now(), value
	}
	return c.value, nil
}

func (t *Tracker) probe(ctx context.Context, timeout time.Duration, nodes ...string) []bool {
	began := t.Clock.Now()
	answers := t.Prober(ctx, timeout, t.kubeletsOf(nodes)...)
	for i, name := range nodes {
		if answers[i] {
			t.with(name, func(n *node) {
				n.hasAnswered.Store(true)
				n.answeredAt, n.unheardSince = began, time.Time{}
			})
		}
	}
	return answers
}

func (t *Tracker) kubeletsOf(nodes []string) (addresses []string) {
	topology := t.Snapshot.Topology()
	for _, node := range nodes {
		addresses = append(addresses, topology.Kubelet(node))
	}
	return addresses
}

// greet probes a node until it has answered once, on a standby too, so that its silence will mean something.
func (i *inspection) greet(ctx context.Context) {
	const mostDoublings = 10
	n := i.node
	isGreeted := n.hasAnswered.Load() && (i.Handshaker == nil || n.hasShakenHands.Load())
	if i.Prober == nil || isGreeted || i.Snapshot.Topology().Kubelet(i.name) == "" {
		return
	}
	if !i.Clock.Now().Before(n.greetAt) {
		if i.probe(ctx, targetTimeout, i.name)[0] && (i.Handshaker == nil || i.shakeHands(ctx, i.name)[0]) {
			return
		}
		n.greetAt, n.greetings = i.Clock.Now().Add(time.Second<<min(n.greetings, mostDoublings)), n.greetings+1
	}
	i.lookAgain = append(i.lookAgain, n.greetAt)
}

// pickWitnesses takes them from all over the list of nodes, since those next to each other tend to fail together.
func pickWitnesses(topology *snapshot.Topology, without ...string) []string {
	var withKubeVip, others, picked []string
	for node := range topology.Nodes.All() {
		switch {
		case !node.Ready || node.Silent || slices.Contains(without, node.Name):
		case node.KubeVipAbsent:
			others = append(others, node.Name)
		default:
			withKubeVip = append(withKubeVip, node.Name)
		}
	}
	for _, names := range [][]string{withKubeVip, others} {
		for i, count := 0, min(witnesses-len(picked), len(names)); i < count; i++ {
			picked = append(picked, names[i*len(names)/count])
		}
	}
	return picked
}

// isUnreachable reports whether the node is off the network, while we are on it.
func (i *inspection) isUnreachable(ctx context.Context) bool {
	if topology := i.Snapshot.Topology(); !i.probed && i.Prober != nil && topology.Kubelet(i.name) != "" {
		i.probedAt, i.witnesses = i.Clock.Now(), pickWitnesses(topology, i.name)
		i.answers = i.probe(ctx, holderTimeout, append([]string{i.name}, i.witnesses...)...)
		i.unreachable = isLone(i.answers)
		if i.unreachable {
			i.noteUnheard(i.name, i.probedAt)
		}
	}
	i.probed = true
	return i.unreachable
}

func isLone(answers []bool) bool { return !answers[0] && slices.Contains(answers[1:], true) }

// reach says who answered when the target of a move was probed. The others are asked only if it does not.
type reach struct {
	target, holder, witness bool
	holderName              string
}

func (t *Tracker) reachOf(ctx context.Context, namespace, target, holder string) reach {
	topology, n := t.Snapshot.Topology(), t.with(target, func(*node) {})
	if t.Prober == nil || topology.Kubelet(target) == "" {
		return reach{}
	}
	found, _ := n.reach.get(t, func() (reach, error) {
		if t.probe(ctx, targetTimeout, target)[0] {
			return reach{target: true}, nil
		}
		nodes := append([]string{target, holder}, pickWitnesses(topology, target, holder)...)
		answers := t.probe(ctx, targetTimeout, nodes...)
		if !slices.Contains(answers, true) && t.Snapshot.Presence(namespace, holder) == snapshot.Unreachable {
			answers = t.probe(ctx, holderTimeout, nodes...) // some node has just answered, so we are far from them
		}
		return reach{answers[0], answers[1], slices.Contains(answers[2:], true), holder}, nil
	})
	if !found.target && found.holderName != holder {
		found.holder = t.probe(ctx, targetTimeout, holder)[0]
	}
	recently := t.Clock.Now().Add(-recentRenewal)
	// It has just spoken, so it may only be slow.
	if !found.target && (found.holder || found.witness) &&
		(t.lastRenewal(namespace, target).After(recently) || t.agentRenewedSince(target, recently)) {
		found.target, _ = n.slowAnswer.get(t, func() (bool, error) { return t.probe(ctx, holderTimeout, target)[0], nil })
	}
	return found
}

// Answers reports whether the target of a failover is on the network. One that surely is not is marked silent.
// The namespace is that of the Lease, here and below.
func (t *Tracker) Answers(ctx context.Context, namespace, target, holder string) (bool, error) {
	since := t.Clock.Now()
	answered := t.reachOf(ctx, namespace, target, holder)
	// A network policy may let us reach our own node and no other, so a live holder has to answer too.
	node, _ := t.Snapshot.Topology().Nodes.Get(holder)
	isGone := !node.Ready || t.Snapshot.Presence(namespace, holder) != snapshot.Heard
	if !answered.target && answered.witness && (answered.holder || isGone) {
		return false, t.markSilent(ctx, target, finding{noAnswer, namespace, since})
	}
	return answered.target, nil
}

// Lives reports whether the kube-vip of a handover's target, which renews within window, has shown that it is alive.
func (t *Tracker) Lives(ctx context.Context, namespace, target, holder string, window time.Duration) (bool, error) {
	var hung, renews bool
	n := t.with(target, func(n *node) {
		incarnation := t.Snapshot.Topology().Fleet.On(target).Incarnation
		maps.DeleteFunc(n.hung, func(_, then string) bool { return then != incarnation })
		_, hung = n.hung[namespace]
		renews = t.Clock.Since(n.renewals[namespace]) < window
	})
	if hung || renews {
		return !hung, nil
	}
	heartbeat, err := n.heartbeat.get(t, func() (metav1.MicroTime, error) { return t.readHeartbeat(ctx, target) })
	if err != nil || !t.isFresh(heartbeat) {
		return false, err
	}
	answered := t.reachOf(ctx, namespace, target, holder)
	return answered.target || !answered.holder, nil
}
