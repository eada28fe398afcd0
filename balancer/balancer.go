// Package balancer moves VIPs by writing kube-vip's Leases.
//
// ReconcileLease is the state machine of a move, and ReconcileNode listens for nodes that fall silent. Both
// reach the world only through Dependencies, so that a simulation can run them on a clock of its own.
package balancer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Options are the operator's choices.
type Options struct {
	record.Settings
	EarlyFailover bool
	LeaderElect   bool
}

// API is every request that the balancer makes, other than watches, Events and its leader election.
type API interface {
	GetLease(ctx context.Context, key snapshot.Key) (*coordinationv1.Lease, error)
	CreateLease(ctx context.Context, lease *coordinationv1.Lease) error
	// PatchLease fails with a conflict unless the stored Lease still has the resourceVersion of before.
	PatchLease(ctx context.Context, before, after *coordinationv1.Lease) error
	AnnotateService(ctx context.Context, service *corev1.Service, key, value string) error
	// MayServeServices reports whether an account may write the status of every Service, as kube-vip must.
	MayServeServices(ctx context.Context, account string) (bool, error)
}

// Prober reports, for each host and port, whether a machine answers there.
type Prober interface {
	Answer(ctx context.Context, addresses ...string) []bool
}

// Dependencies connect a Balancer to the world.
type Dependencies struct {
	Clock   clock.PassiveClock
	Cluster *snapshot.Cluster
	API     API
	Prober  Prober
	Events  events.EventRecorder
	// WakeLease and WakeNode schedule a call of ReconcileLease and ReconcileNode.
	WakeLease func(snapshot.Key)
	WakeNode  func(string)
}

// Balancer keeps each VIP on placement's choice. A standby follows along without writing, so that its clocks are
// running when it takes over.
type Balancer struct {
	Dependencies
	options Options
	metrics *moveMetrics
	leading atomic.Bool

	// Only publishState touches these.
	published   string
	publishedAt time.Time

	mu       sync.Mutex
	memories map[snapshot.Key]*memory
	watches  map[string]*nodeWatch
	// lastDoubt is when we last had cause to think that we, not the nodes, had lost touch with the API server.
	lastDoubt time.Time
}

// New returns a Balancer on standby.
func New(dependencies Dependencies, options Options) *Balancer {
	options.Unelected = !options.LeaderElect
	return &Balancer{
		Dependencies: dependencies,
		options:      options,
		metrics:      newMoveMetrics(),
		memories:     map[snapshot.Key]*memory{},
		watches:      map[string]*nodeWatch{},
	}
}

// Lead makes this the active balancer.
func (b *Balancer) Lead() {
	b.leading.Store(true)
	b.Cluster.OwnState(b.options.Settings)
	for node := range b.Cluster.Topology().State.Silent {
		b.WakeNode(node)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for node := range b.watches {
		b.WakeNode(node)
	}
}

// StandBy stops all writes.
func (b *Balancer) StandBy() {
	b.leading.Store(false)
	b.Cluster.FollowState()
}

// Doubt restarts every clock that measures silence. After an API outage all Leases look stale.
func (b *Balancer) Doubt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastDoubt = b.Clock.Now()
}

// silentSince returns the time from which a Lease's silence counts.
func (b *Balancer) silentSince(lease *snapshot.Lease) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return later(lease.Since, b.lastDoubt)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// alarm collects the earliest of several times at which to look again.
type alarm struct {
	now  time.Time
	wait time.Duration
}

func (a *alarm) wakeAt(at time.Time) {
	if wait := max(at.Sub(a.now), time.Millisecond); a.wait == 0 || wait < a.wait {
		a.wait = wait
	}
}

// reached reports whether a time has come, and sets the alarm for it if not.
func (a *alarm) reached(at time.Time) bool {
	if a.now.Before(at) {
		a.wakeAt(at)
		return false
	}
	return true
}
