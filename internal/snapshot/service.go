package snapshot

import (
	"cmp"
	"net/netip"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Service is what the cache keeps of a Service. It is immutable.
type Service struct {
	*corev1.Service
	Key    Key
	Policy placement.Policy
	// Fault is the first in its annotations, or zero.
	Fault placement.Fault
	Lease Key
	// Addresses are those that it asks for, and Served those in its status.
	Addresses []string
	Served    []netip.Addr
	Local     bool
	// Interface is the one that the Service names, if any.
	Interface     string
	leftToKubeVip string
	overLimit     string
	// isDynamic is set if it may get another address on another node.
	isDynamic bool
	// inAdmission is set while it is yet to be created, and so has no endpoints to be judged on.
	inAdmission bool
}

func readService(whole *corev1.Service) *Service {
	object := trimService(whole)
	service := &Service{
		Service:   object,
		Key:       client.ObjectKeyFromObject(object),
		Lease:     kubevip.LeaseOf(object),
		Addresses: kubevip.Addresses(object),
		Served:    kubevip.ServedAddresses(object),
		Interface: kubevip.InterfaceOf(object),
		Local:     kubevip.NeedsLocalEndpoint(object),
	}
	service.leftToKubeVip = kubevip.WhyOnlyKubeVipAnnounces(object)
	service.isDynamic = kubevip.HasDynamicAddress(object)
	service.overLimit = whyOverLimit(whole)
	policy, faults := placement.ParsePolicy(whole.Annotations)
	if service.Policy = policy; len(faults) > 0 {
		service.Fault = faults[0]
	}
	return service
}

// OptedIn reports whether the Service asks to be placed, however well it asks.
func (s *Service) OptedIn() bool { return len(s.Policy.Priority) > 0 || s.Fault.Key != "" }

// VIPHost returns kube-vip's report of the holder.
func (s *Service) VIPHost() string { return s.Annotations[kubevip.VIPHostKey] }

func (s *Service) relevant() bool {
	return s != nil && s.DeletionTimestamp == nil && (s.Spec.Type == corev1.ServiceTypeLoadBalancer || s.OptedIn())
}

// placesLike reports whether two versions of a Service differ in nothing that a decision depends on.
func (s *Service) placesLike(other *Service) bool {
	a, b := *s, *other
	a.Service, b.Service = nil, nil
	return reflect.DeepEqual(a, b) && reflect.DeepEqual(s.Spec, other.Spec) && s.UID == other.UID &&
		kubevip.AreServedAlike(s.Service, other.Service)
}

// ties are what binds Services of one namespace into a group: a Lease, or an address.
func (s *Service) ties() []string {
	ties := []string{s.Namespace + " Lease " + s.Lease.String()}
	for _, address := range s.Addresses {
		ties = append(ties, s.Namespace+" address "+address)
	}
	return ties
}

func (s *Service) spreads() []string {
	if s.Policy.Spread == "" {
		return nil
	}
	return []string{s.Namespace + "/" + s.Policy.Spread}
}

func (s *Service) labels() (labels []string) {
	for _, entry := range s.Policy.Priority {
		if entry.Label != "" {
			labels = append(labels, entry.String())
		}
	}
	return labels
}

func (s *Service) assignmentNames() (names []string) {
	for _, address := range s.Served {
		names = append(names, v1alpha1.AssignmentName(address))
	}
	return names
}

// claimed returns the assignment names of the addresses that it has or asks for, and the host names that it asks for.
func (s *Service) claimed() sets.Set[string] {
	names := sets.New(s.assignmentNames()...)
	for _, text := range s.Addresses {
		if address, err := netip.ParseAddr(text); err == nil {
			text = v1alpha1.AssignmentName(address)
		}
		names.Insert(text)
	}
	return names
}

func oldestFirst(a, b *Service) int {
	switch {
	case a.inAdmission:
		return 1
	case b.inAdmission:
		return -1
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		strings.Compare(a.Name, b.Name), strings.Compare(a.Namespace, b.Namespace))
}
