// Package snapshot turns the informers' caches into placement's input and answer. Its callers only read.
package snapshot

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Key names an object.
type Key = types.NamespacedName

// Snapshot is safe for concurrent use. It holds no lock while it places, so nobody waits for another group's plan.
type Snapshot struct {
	*inputs
	// Freeze is set by Follow. Once it has returned, no change in the cluster reaches the Snapshot.
	Freeze   func()
	listener atomic.Pointer[Listener]
	// suppose changes the nodes, for a question that begins with "what if".
	suppose func(*placement.Node)

	topologyMu sync.Mutex
	topology   *Topology
	// groups has each Service's Group. Any change replaces the map, so it never outgrows the Services.
	groups atomic.Pointer[sync.Map]
	// spreads has a *spread for each spread group that has Services.
	spreads sync.Map
}

// inputs is what has been observed.
type inputs struct {
	clock     clock.PassiveClock
	namespace string

	nodes watch.Store[corev1.Node]
	// pods also has an otherPod for each pod that is not kube-vip's.
	pods watch.Store[corev1.Pod]
	// services is our own, since the informer's knows nothing of policies.
	services    watch.Store[Service]
	namespaces  watch.Store[corev1.Namespace]
	policies    policies
	slices      watch.Store[discoveryv1.EndpointSlice]
	assignments watch.Store[v1alpha1.VIPAssignment]
	leases      leaseReadings
	agents      agentReports
	claims      claims
	followed    followed
	// lastSign is the Lease that a balancer or an agent has renewed last.
	lastSign atomic.Pointer[Lease]
	// presences has those of each namespace that has any.
	presences sync.Map
	// NodesHidden is set for a reader who may see only one namespace.
	NodesHidden bool
	published   atomic.Pointer[record.State]
	ownState    func() *record.State
	// nodeChanges counts the changes to nodes and kube-vip's pods. rankChanges leaves out those to labels alone.
	nodeChanges, rankChanges atomic.Int64
	// newLabels is set while the Topology may lack labels that no Service selects by.
	newLabels atomic.Bool
}

// New returns a Snapshot that is yet to be connected. It reads the balancer's State from namespace, except while
// ownState, which may be nil, returns one.
func New(clock clock.PassiveClock, namespace string, ownState func() *record.State) *Snapshot {
	in := &inputs{clock: clock, namespace: namespace, ownState: ownState}
	in.published.Store(&record.State{})
	in.claims.began, in.claims.byService = clock.Now(), map[Key]map[string]claim{}
	in.followed.byName = map[string]*lastVersion{}
	in.leases.namespaces = map[string]*leaseNamespace{}
	in.agents.byNode, in.agents.byAssignment = map[string]*record.Report{}, map[string]map[string]VIPReport{}
	in.services.Indexer = toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, serviceIndexes())
	s := in.snapshot(nil)
	for _, source := range s.sources() {
		*source.indexer = toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, source.indexes)
	}
	return s
}

func (in *inputs) snapshot(suppose func(*placement.Node)) *Snapshot {
	s := &Snapshot{inputs: in, suppose: suppose}
	s.groups.Store(&sync.Map{})
	s.listener.Store(&Listener{})
	return s
}

// StateKey names the Lease that holds the balancer's State.
func (s *Snapshot) StateKey() Key { return Key{Namespace: s.namespace, Name: record.StateLease} }

// LeaderLease returns the Lease that elects the active balancer, or nil.
func (s *Snapshot) LeaderLease() *Lease {
	return s.Lease(Key{Namespace: s.namespace, Name: record.LeaderLease})
}

// PublishedState returns the State as it is stored.
func (s *Snapshot) PublishedState() record.State { return *s.published.Load() }

// Listener hears of changes. Any of its functions may be nil, and none may block.
type Listener struct {
	// Lease is called when the View of a Lease may have changed. A plain renewal is no change. It is called for the
	// state Lease when the results that the State is derived from have changed.
	Lease func(Key)
	// Renewal is called first, when a holder renews a Service's Lease. The node is "" if the holder is none.
	Renewal func(lease Key, node string)
	// NewNode and Node are called when a Node is added, and when it is deleted.
	NewNode, Node func(name string)
	// Assignment is called when a VIPAssignment is stored or deleted, or may have to be.
	Assignment func(name string)
	// Policy is called when a VIPPolicy changes, or one of the Services that it matches or matched.
	Policy func(name string)
	// Agent is called when the Lease of a node's agent changes in any way.
	Agent func(node string)
	// Account is called when a pod outside kube-system that looks like kube-vip comes, changes or goes.
	Account func(name string)
}

// Listen has a Listener told of all that there is now, and from then on of each change.
func (s *Snapshot) Listen(listener Listener) {
	s.listener.Store(&listener)
	s.Replay()
}

// Replay tells the Listener of all that there is.
func (s *Snapshot) Replay() {
	listener := s.listener.Load()
	call(listener.Lease, s.StateKey())
	call(listener.NewNode, slices.Sorted(slices.Values(s.nodes.ListKeys()))...)
	s.announceAll()
	call(listener.Lease, s.leases.adopted()...)
	call(listener.Assignment, s.assignments.ListKeys()...)
	call(listener.Agent, slices.Sorted(maps.Keys(s.Topology().agents))...)
	call(listener.Account, s.Accounts()...)
	for _, policy := range s.Policies() {
		call(listener.Policy, policy.Name)
	}
}

func call[T any](function func(T), arguments ...T) {
	for i := 0; function != nil && i < len(arguments); i++ {
		function(arguments[i])
	}
}

func (s *Snapshot) announce(leases ...Key) { call(s.listener.Load().Lease, leases...) }

func (s *Snapshot) announceAll() {
	if listen := s.listener.Load().Lease; listen != nil {
		call(listen, s.LeaseKeys()...)
	}
}
