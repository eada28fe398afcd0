package snapshot

import (
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// leaseReadings keeps what an indexer cannot: the past of each Lease.
type leaseReadings struct {
	mu         sync.RWMutex
	namespaces map[string]*leaseNamespace
}

// leaseNamespace goes with its last Lease. A tenant may be able to write a Lease, so what one says about a node is
// believed only in its own namespace.
type leaseNamespace struct {
	leases map[string]*Lease
	// identities has the name under which each node has renewed, and withoutPod the nodes that have although they
	// never had a kube-vip pod. Views share both, so they are replaced and never changed.
	identities map[string]string
	withoutPod sets.Set[string]
}

// Lease returns the latest reading of a Lease, or nil.
func (s *Snapshot) Lease(key Key) *Lease {
	s.leases.mu.RLock()
	defer s.leases.mu.RUnlock()
	return s.leases.in(key.Namespace).leases[key.Name]
}

func (r *leaseReadings) in(namespace string) leaseNamespace {
	if known := r.namespaces[namespace]; known != nil {
		return *known
	}
	return leaseNamespace{}
}

func (r *leaseReadings) update(key Key, object *coordinationv1.Lease, now time.Time) (was, is *Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.namespaces[key.Namespace] == nil {
		r.namespaces[key.Namespace] = &leaseNamespace{leases: map[string]*Lease{}, identities: map[string]string{}}
	}
	leases := r.namespaces[key.Namespace].leases
	was = leases[key.Name]
	if object != nil {
		leases[key.Name] = was.next(object, now)
	} else {
		delete(leases, key.Name)
	}
	if len(leases) == 0 {
		delete(r.namespaces, key.Namespace)
	}
	return was, leases[key.Name]
}

func (r *leaseReadings) adopted() (keys []Key) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for namespace, known := range r.namespaces {
		for name, lease := range known.leases {
			if lease.Adopted() {
				keys = append(keys, Key{Namespace: namespace, Name: name})
			}
		}
	}
	return keys
}

// noteIdentity reports whether the renewal is the first sign of a kube-vip that runs as a system service.
func (r *leaseReadings) noteIdentity(namespace, node, identity string, topology *Topology) (discovered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.namespaces[namespace]
	if known.identities[node] != identity {
		known.identities = maps.Clone(known.identities)
		known.identities[node] = identity
	}
	if topology.HadPod(node) || known.withoutPod.Has(node) {
		return false
	}
	known.withoutPod = known.withoutPod.Clone().Insert(node)
	return topology.Fleet.AbsentFrom(node)
}

func (r *leaseReadings) forgetNode(node string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, known := range r.namespaces {
		if known.identities[node] != "" {
			known.identities, known.withoutPod = maps.Clone(known.identities), known.withoutPod.Clone().Delete(node)
			delete(known.identities, node)
		}
	}
}

// evidence returns what the Leases of a namespace have shown of the nodes.
func (r *leaseReadings) evidence(namespace string) (identities map[string]string, withoutPod sets.Set[string]) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.in(namespace).identities, r.in(namespace).withoutPod
}
