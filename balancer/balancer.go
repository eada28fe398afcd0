// Package balancer moves VIPs by writing kube-vip's Leases, and records where they are in VIPAssignments.
//
// It gathers facts, asks package move for the next step, and carries that out. It reaches the world only through
// Dependencies, so that a simulation can run it on a clock of its own.
package balancer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/liveness"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/nodecheck"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Options are the operator's choices.
type Options struct {
	record.Settings
	// Namespace is that of the balancer's own Leases.
	Namespace     string
	EarlyFailover bool
	WithdrawPods  bool
	LeaderElect   bool
}

// Dependencies connect a Balancer to the world.
type Dependencies struct {
	Clock clock.PassiveClock
	API   API
	// Prober opens a connection to a kubelet. Handshaker, which may be nil, also wants an answer from the program.
	Prober, Handshaker liveness.Prober
	Events             events.EventRecorder
	// Each of these schedules a call of the Reconcile method of the same name.
	WakeLease                                         func(snapshot.Key)
	WakeNode, WakeAssignment, WakeAccount, WakePolicy func(string)
}

// Balancer keeps each VIP on placement's choice. A standby follows along without writing, so that its clocks are
// running when it takes over.
type Balancer struct {
	Dependencies
	// Snapshot is to be connected before Start.
	Snapshot *snapshot.Snapshot
	Liveness *liveness.Tracker

	options    Options
	metrics    *moveMetrics
	notices    notice.Tracker[serviceNotice]
	eventRates *lru.Cache
	state      ownState
	heartbeat  heartbeat
	pacer      pacer
	// judge belongs to the worker that has the state Lease.
	judge nodecheck.Judge
	// memories has a *memory for each Lease that is managed, or being abandoned.
	memories sync.Map
}

// New returns a Balancer on standby.
func New(dependencies Dependencies, options Options) *Balancer {
	options.Unelected = !options.LeaderElect
	b := &Balancer{Dependencies: dependencies, options: options, metrics: newMoveMetrics()}
	b.eventRates = lru.New(busyNamespaces)
	b.Snapshot = snapshot.New(b.Clock, options.Namespace, b.state.current.Load)
	if !options.EarlyFailover {
		b.Prober = nil
	}
	connections := liveness.Dependencies{
		Clock: b.Clock, Snapshot: b.Snapshot, Prober: b.Prober, Handshaker: b.Handshaker,
		GetLease: b.getLease, SetSilence: b.setSilence, SetAgentLost: b.setAgentLost,
		Leading: b.leading, WakeNode: b.WakeNode, Expired: b.WakeLease,
	}
	if b.withdrawsPods() {
		connections.Withdraw = b.withdrawPods
	}
	b.Liveness = liveness.New(connections)
	return b
}

// Start has the Balancer follow its Snapshot, which must have synced.
func (b *Balancer) Start() {
	b.Snapshot.Listen(snapshot.Listener{
		Lease: b.WakeLease, Renewal: b.noteRenewal, NewNode: b.WakeNode, Node: b.Liveness.Forget,
		Assignment: b.WakeAssignment, Account: b.WakeAccount, Agent: b.noteAgent, Policy: b.WakePolicy,
	})
}

// ReconcileNode listens for a node's silence. It returns when to call it again, or zero.
func (b *Balancer) ReconcileNode(ctx context.Context, node string) (time.Time, error) {
	lookAgain, err := b.Liveness.Reconcile(ctx, node)
	if err == nil && b.leading() {
		b.markAgentLease(ctx, node)
	}
	return lookAgain, err
}

// markAgentLease has the Lease collected with its Node, and says on it whether the node has pods to withdraw. The agent
// may read neither. After a failure the agent's next heartbeat brings another try.
func (b *Balancer) markAgentLease(ctx context.Context, name string) {
	key := b.Snapshot.AgentKey(name)
	node, lease := b.Snapshot.Node(name), b.Snapshot.Lease(key)
	if node == nil || node.UID == "" || lease == nil || b.options.DryRun {
		return
	}
	marked := lease.Object.DeepCopy()
	marked.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}}
	// A change to the Lease of an agent that is late would pass for a sign of life.
	if b.Snapshot.AgentIsOnTime(name) {
		delete(marked.Labels, record.HasPodsLabel)
		if b.withdrawsPods() && b.Snapshot.HasBackingPods(name) {
			metav1.SetMetaDataLabel(&marked.ObjectMeta, record.HasPodsLabel, "true")
		}
	}
	hasSameOwners := slices.Equal(marked.OwnerReferences, lease.Object.OwnerReferences)
	if hasSameOwners && maps.Equal(marked.Labels, lease.Object.Labels) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stall)
	defer cancel()
	if err := b.API.PatchLease(ctx, lease.Object, marked); err != nil && !isOvertaken(err) {
		log.FromContext(ctx).Error(err, "Cannot mark an agent's Lease", "lease", key)
	}
}
