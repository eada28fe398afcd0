// Package snapshot turns cluster objects into placement's input, and remembers each answer until its input changes.
package snapshot

import (
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// Key names an object.
type Key = types.NamespacedName

// Cluster is a model of the cluster, fed through Apply and Remove. It is safe for concurrent use.
type Cluster struct {
	clock    clock.PassiveClock
	stateKey Key

	mu      sync.Mutex
	changed func(lease Key)

	nodes      map[string]node
	instances  map[Key]kubevip.Instance
	lives      map[string]Life
	identities map[string]map[string]string // by namespace, then by node
	topology   *Topology                    // nil when outdated
	state      record.State
	ownsState  bool

	services  map[Key]*Service
	byLease   index
	byAddress index
	bySpread  index

	endpoints  map[Key]map[string][]endpoint // by Service, then by slice
	sliceOwner map[Key]Key
	byPod      index // from a pod to the slices that list it
	markedPods sets.Set[Key]

	leases         map[Key]*Lease
	awaitedRenewal sets.Set[Key]

	planOfService map[Key]*plan
	planOfSpread  map[Key]*plan
}

// New returns an empty Cluster. The balancer's state is read from namespace.
func New(clock clock.PassiveClock, namespace string) *Cluster {
	return &Cluster{
		clock:          clock,
		stateKey:       Key{Namespace: namespace, Name: record.StateLease},
		changed:        func(Key) {},
		nodes:          map[string]node{},
		instances:      map[Key]kubevip.Instance{},
		lives:          map[string]Life{},
		identities:     map[string]map[string]string{},
		services:       map[Key]*Service{},
		byLease:        index{},
		byAddress:      index{},
		bySpread:       index{},
		endpoints:      map[Key]map[string][]endpoint{},
		sliceOwner:     map[Key]Key{},
		byPod:          index{},
		markedPods:     sets.New[Key](),
		leases:         map[Key]*Lease{},
		awaitedRenewal: sets.New[Key](),
		planOfService:  map[Key]*plan{},
		planOfSpread:   map[Key]*plan{},
	}
}

// OnChange has changed called for every Lease now, and from then on for each whose View may have changed.
// A plain renewal is no change. The function must not block or call the Cluster.
func (c *Cluster) OnChange(changed func(lease Key)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = changed
	c.announceAll()
}

func (c *Cluster) announceAll() {
	c.changed(c.stateKey)
	for key := range c.byLease {
		c.changed(key)
	}
	for key, lease := range c.leases {
		if lease.Adopted() {
			c.changed(key)
		}
	}
}

// Apply takes in a new or changed object. The Cluster keeps the object and never modifies it.
func (c *Cluster) Apply(object client.Object) { c.Update(object, true) }

// Remove takes in a deletion.
func (c *Cluster) Remove(object client.Object) { c.Update(object, false) }

// Update is Apply if the object exists, and Remove if not.
func (c *Cluster) Update(object client.Object, exists bool) {
	key := client.ObjectKeyFromObject(object)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := object.(type) {
	case *corev1.Node:
		c.updateNode(object, exists)
	case *corev1.Pod:
		c.updatePod(key, object, exists)
	case *otherPod:
		c.updatePod(key, &corev1.Pod{ObjectMeta: object.ObjectMeta}, exists)
	case *corev1.Service:
		c.updateService(key, object, exists)
	case *discoveryv1.EndpointSlice:
		c.updateSlice(key, object, exists)
	case *coordinationv1.Lease:
		c.updateLease(key, object, exists)
	}
}

type index map[Key]sets.Set[Key]

func (i index) set(key, member Key, present bool) {
	switch {
	case !present:
		if i[key].Delete(member).Len() == 0 {
			delete(i, key)
		}
	case i[key] == nil:
		i[key] = sets.New(member)
	default:
		i[key].Insert(member)
	}
}
