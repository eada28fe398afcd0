// Package balancer moves VIPs by writing kube-vip's Leases, and records where they are in VIPAssignments.
//
// It gathers facts, asks package move for the next step, and carries that out. It reaches the world only through
// Dependencies, so that a simulation can run it on a clock of its own.
package balancer

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/liveness"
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
	LeaderElect   bool
}

// Dependencies connect a Balancer to the world.
type Dependencies struct {
	Clock  clock.PassiveClock
	API    API
	Prober liveness.Prober
	Events events.EventRecorder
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
	b.Liveness = liveness.New(liveness.Dependencies{
		Clock: b.Clock, Snapshot: b.Snapshot, Prober: b.Prober,
		GetLease: b.getLease, SetSilence: b.setSilence, SetAgentLost: b.setAgentLost,
		Leading: b.leading, WakeNode: b.WakeNode, Expired: b.WakeLease,
	})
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
		b.tieAgentLeaseToNode(ctx, node)
	}
	return lookAgain, err
}

// tieAgentLeaseToNode has the Lease collected with its Node. The agent may not read Nodes, so it cannot see to that.
// After a failure the agent's next heartbeat brings another try.
func (b *Balancer) tieAgentLeaseToNode(ctx context.Context, name string) {
	key := b.Snapshot.AgentKey(name)
	node, lease := b.Snapshot.Node(name), b.Snapshot.Lease(key)
	if node == nil || node.UID == "" || lease == nil || b.options.DryRun {
		return
	}
	owned := lease.Object.DeepCopy()
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}}
	if slices.Equal(owned.OwnerReferences, lease.Object.OwnerReferences) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stall)
	defer cancel()
	if err := b.API.PatchLease(ctx, lease.Object, owned); err != nil && !isOvertaken(err) {
		log.FromContext(ctx).Error(err, "Cannot make the Node the owner of its agent's Lease", "lease", key)
	}
}
