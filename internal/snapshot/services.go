package snapshot

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Service is an immutable reading of a LoadBalancer Service, or of any Service with our annotations.
type Service struct {
	Object *corev1.Service
	Key    Key
	serviceFacts
}

// serviceFacts are what a decision depends on.
type serviceFacts struct {
	Policy    placement.Policy
	Faults    []placement.Fault
	Lease     Key
	Addresses []string
	Local     bool

	created      int64
	loadBalancer bool
	ignored      bool
	class        *string
}

// OptedIn reports whether the Service asks to be placed, however well it asks.
func (s *Service) OptedIn() bool { return len(s.Policy.Priority) > 0 || len(s.Faults) > 0 }

// VIPHost returns kube-vip's report of the holder.
func (s *Service) VIPHost() string { return s.Object.Annotations[kubevip.VIPHostKey] }

func readService(object *corev1.Service) *Service {
	policy, faults := placement.ParsePolicy(object.Annotations)
	return &Service{Object: object, Key: client.ObjectKeyFromObject(object), serviceFacts: serviceFacts{
		Policy:       policy,
		Faults:       faults,
		Lease:        kubevip.LeaseOf(object),
		Addresses:    kubevip.Addresses(object),
		Local:        kubevip.NeedsLocalEndpoint(object),
		created:      object.CreationTimestamp.Unix(),
		loadBalancer: object.Spec.Type == corev1.ServiceTypeLoadBalancer,
		ignored:      kubevip.Ignores(object),
		class:        object.Spec.LoadBalancerClass,
	}}
}

func (s *Service) spreadKey() Key { return Key{Namespace: s.Key.Namespace, Name: s.Policy.Spread} }

func oldestFirst(a, b *Service) int {
	return cmp.Or(cmp.Compare(a.created, b.created), strings.Compare(a.Key.Name, b.Key.Name), strings.Compare(a.Key.Namespace, b.Key.Namespace))
}

func (c *Cluster) updateService(key Key, object *corev1.Service, exists bool) {
	known, current := c.services[key], readService(object)
	relevant := exists && object.DeletionTimestamp == nil && (current.loadBalancer || current.OptedIn())
	if relevant && known != nil && reflect.DeepEqual(known.serviceFacts, current.serviceFacts) {
		c.services[key] = current
		c.changed(current.Lease)
		return
	}
	if known != nil {
		delete(c.services, key)
		c.indexService(known, false)
	}
	if relevant {
		c.services[key] = current
		c.indexService(current, true)
	}
}

func (c *Cluster) indexService(service *Service, present bool) {
	c.byLease.set(service.Lease, service.Key, present)
	for _, address := range service.Addresses {
		c.byAddress.set(Key{Namespace: service.Key.Namespace, Name: address}, service.Key, present)
	}
	if service.Policy.Spread != "" {
		c.bySpread.set(service.spreadKey(), service.Key, present)
		c.discard(c.planOfSpread[service.spreadKey()])
	}
	c.discard(c.planOfService[service.Key])
	for neighbour := range c.neighbours(service) {
		c.discard(c.planOfService[neighbour])
	}
	c.changed(service.Lease)
}

// neighbours returns the Services that name the same Lease, or one of the same addresses in the same namespace.
func (c *Cluster) neighbours(service *Service) sets.Set[Key] {
	neighbours := c.byLease[service.Lease].Clone()
	for _, address := range service.Addresses {
		for key := range c.byAddress[Key{Namespace: service.Key.Namespace, Name: address}] {
			neighbours.Insert(key)
		}
	}
	return neighbours.Delete(service.Key)
}

func (c *Cluster) sorted(keys sets.Set[Key]) []*Service {
	services := make([]*Service, 0, len(keys))
	for key := range keys {
		services = append(services, c.services[key])
	}
	slices.SortFunc(services, oldestFirst)
	return services
}

// sharers returns a Service and all that kube-vip ties to it through an address or a Lease, oldest first.
func (c *Cluster) sharers(service *Service) []*Service {
	members, seen := []*Service{service}, sets.New(service.Key)
	for i := 0; i < len(members); i++ {
		for key := range c.neighbours(members[i]) {
			if other := c.services[key]; !seen.Has(key) && key.Namespace == service.Key.Namespace && c.notKubeVips(other) == nil {
				seen.Insert(key)
				members = append(members, other)
			}
		}
	}
	slices.SortFunc(members, oldestFirst)
	return members
}
