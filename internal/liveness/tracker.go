// Package liveness finds out which nodes are alive, long before Kubernetes does, from kube-vip's renewals, the
// kubelets' heartbeats and probes. It keeps its own clocks, and compares a node's with them only to add caution.
//
// A tenant may be able to write the Leases of a namespace, so what those show counts only there.
package liveness

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Dependencies connect a Tracker to the world.
type Dependencies struct {
	Clock    clock.PassiveClock
	Snapshot *snapshot.Snapshot
	// Prober is nil if nodes are not to be probed.
	Prober Prober
	// Handshaker is a Prober that wants an answer from the kubelet itself. It may be nil.
	Handshaker Prober
	// Withdraw marks the pods of a dead node as not ready. It is nil if that is not to be done.
	Withdraw func(ctx context.Context, node string, pods []snapshot.BackingPod)
	// GetLease reads past the cache. A Lease that does not exist reads as an empty one.
	GetLease func(context.Context, snapshot.Key) (*coordinationv1.Lease, error)
	// SetSilence stores that a node is silent, or with nil that it is not.
	SetSilence func(node string, silence *record.Silence)
	// SetAgentLost stores whether a node's agent has stopped reporting.
	SetAgentLost func(node string, lost bool)
	// Leading reports whether this is the active balancer.
	Leading func() bool
	// WakeNode schedules a call of Reconcile, and Expired is told of a Lease that has run out.
	WakeNode func(string)
	Expired  func(snapshot.Key)
}

// Tracker follows the nodes that hold managed Leases. It is safe for concurrent use.
type Tracker struct {
	Dependencies

	mu      sync.Mutex
	nodes   map[string]*node
	holders map[snapshot.Key]term
	// apiTroubleAt is when we last had cause to think that we, not the nodes, had lost touch with the API server.
	apiTroubleAt time.Time
}

// term is one node's time as the holder of a Lease.
type term struct {
	node  string
	since time.Time
}

// node is what is known about one node. Maps of strings are by namespace.
type node struct {
	reach      cached[reach]
	slowAnswer cached[bool]
	heartbeat  cached[metav1.MicroTime]
	// hasAnswered shows that nothing filters our probes of it, and hasShakenHands the same for the Handshaker.
	hasAnswered, hasShakenHands atomic.Bool
	// heartbeatSeconds is the duration of its kubelet's Lease, which is renewed four times within that.
	heartbeatSeconds atomic.Int32

	// Guarded by Tracker.mu.
	leases   map[snapshot.Key]kubevip.Timings
	renewals map[string]time.Time
	marks    map[string]mark
	// lostIn has the namespaces in which a Lease has expired under the node and gone to another.
	lostIn sets.Set[string]
	// hung is the incarnation of its kube-vip, if a Lease has expired under that although the heartbeats went on.
	// A renewal clears it.
	hung map[string]string
	// answeredAt is when it last answered a probe, and unheardSince when it was first found not to.
	answeredAt, unheardSince time.Time

	// Only Reconcile touches these.
	silentAt, greetAt time.Time
	greetings         int
	inquiries         map[string]inquiry
	kubelet           kubeletReading
}

// New returns a Tracker that knows nothing yet.
func New(dependencies Dependencies) *Tracker {
	return &Tracker{Dependencies: dependencies, nodes: map[string]*node{}, holders: map[snapshot.Key]term{}}
}

// with calls use under the lock. What it notes about a node that does not exist is dropped.
func (t *Tracker) with(name string, use func(*node)) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.nodes[name]
	if n == nil {
		n = &node{
			leases: map[snapshot.Key]kubevip.Timings{}, renewals: map[string]time.Time{}, marks: map[string]mark{},
			lostIn: sets.New[string](), hung: map[string]string{},
		}
		if _, exists := t.Snapshot.Topology().Nodes.Get(name); exists {
			t.nodes[name] = n
		}
	}
	use(n)
	return n
}

// Forget drops a Node that has been deleted.
func (t *Tracker) Forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.nodes[name]; n != nil {
		t.dropMarks(name, n)
	}
	delete(t.nodes, name)
	t.SetAgentLost(name, false)
	t.SetSilence(name, nil)
}

// WakeAll schedules a look at every node that holds a Lease or is silent.
func (t *Tracker) WakeAll() {
	for name := range t.Snapshot.Topology().State.Silent {
		t.WakeNode(name)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for name := range t.nodes {
		t.WakeNode(name)
	}
}

// NoteAPITrouble restarts every clock that measures silence. After an API outage all Leases look stale.
func (t *Tracker) NoteAPITrouble() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.apiTroubleAt = t.Clock.Now()
}

// APITroubleAt returns the time of the last NoteAPITrouble.
func (t *Tracker) APITroubleAt() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.apiTroubleAt
}

// NoteRenewal takes in a sign of life from a node's kube-vip.
func (t *Tracker) NoteRenewal(namespace, name string) {
	t.with(name, func(n *node) {
		now := t.Clock.Now()
		if _, known := n.renewals[namespace]; !known {
			// Namespaces come and go.
			maps.DeleteFunc(n.renewals, func(_ string, at time.Time) bool { return now.Sub(at) > kubevip.MaxDuration })
		}
		n.renewals[namespace] = now
		delete(n.hung, namespace)
		if _, silent := t.Snapshot.Topology().State.Silent[name]; silent && t.Leading() {
			t.setMark(namespace, name, n, &mark{presence: snapshot.Heard})
		} else {
			t.setMark(namespace, name, n, nil)
		}
	})
}

func (t *Tracker) lastRenewal(namespace, name string) (at time.Time) {
	t.with(name, func(n *node) { at = n.renewals[namespace] })
	return at
}

// Follow has the Tracker listen for the renewals of a Lease for as long as it is managed and held by a node.
func (t *Tracker) Follow(view snapshot.View, leading bool) {
	var now term
	if view.Group != nil && view.Lease != nil && view.Lease.Phase == snapshot.Held && !view.HasGlobalElection() {
		now = term{node: view.Lease.Node(view.Topology), since: view.Lease.HeldSince}
	}
	t.mu.Lock()
	before := t.holders[view.Key]
	t.holders[view.Key] = now
	if now.node == "" {
		delete(t.holders, view.Key)
	}
	if n := t.nodes[before.node]; n != nil && before.node != now.node {
		delete(n.leases, view.Key)
	}
	t.mu.Unlock()
	if now.node != "" {
		t.with(now.node, func(n *node) {
			// The next look may be due by the longer timings of another Lease.
			known, timings := n.leases[view.Key], view.Timings(now.node)
			n.leases[view.Key] = timings
			if known != timings {
				t.WakeNode(now.node)
			}
		})
	}
	if now == before || view.Lease == nil {
		return
	}
	// kube-vip, or a failover, may take an expired Lease before Reconcile has seen it run out.
	var loser string
	switch {
	case now.node != "":
		loser = view.Topology.NodeOf(view.Lease.ExpiredUnder)
	case view.Lease.InMove() && view.Lease.Record.Move.Reason == placement.LeaseExpired:
		loser = before.node
	}
	if loser != "" {
		// In an API outage Leases expire under healthy nodes too.
		duration := view.Timings(loser).Duration
		t.with(loser, func(n *node) {
			n.lostIn.Delete(view.Key.Namespace)
			if leading && t.Clock.Since(t.apiTroubleAt) > duration {
				n.lostIn.Insert(view.Key.Namespace)
			}
		})
		t.WakeNode(loser)
	}
}

// readHeartbeat returns the time of a node's last heartbeat by its own clock, or zero.
func (t *Tracker) readHeartbeat(ctx context.Context, name string) (metav1.MicroTime, error) {
	lease, err := t.GetLease(ctx, snapshot.Key{Namespace: corev1.NamespaceNodeLease, Name: name})
	if err != nil {
		return metav1.MicroTime{}, fmt.Errorf("reading the heartbeat of node %s: %w", name, err)
	}
	t.with(name, func(n *node) { n.heartbeatSeconds.Store(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) })
	return ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}), nil
}

// isFresh is the one place that compares a node's clock with ours. A skewed one costs no more than a careful handover.
func (t *Tracker) isFresh(heartbeat metav1.MicroTime) bool {
	return t.Clock.Since(heartbeat.Time).Abs() < heartbeatGap
}
