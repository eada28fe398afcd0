package snapshot

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// The indexes.
const (
	byLease          = "lease"
	byLeaseNamespace = "lease namespace"
	byNamespace      = "namespace"
	byPolicy         = "policy"
	byAddress        = "address"
	byTie            = "tie"
	bySpread         = "spread"
	byLabel          = "label"
	byAssignment     = "assignment"
	byUnlisted       = "unlisted address"
	byService        = "service"
	byPod            = "pod"
	byNode           = "node"
	byAccount        = "account"
)

// source is one kind of object that a Snapshot reads.
type source struct {
	kind    client.Object
	indexer *toolscache.Indexer
	indexes toolscache.Indexers
	handle  watch.Handler
}

func (s *Snapshot) sources() []source {
	return []source{
		{&corev1.Node{}, &s.nodes.Indexer, nil, watch.Typed(s.nodeChanged)},
		{&corev1.Pod{}, &s.pods.Indexer, toolscache.Indexers{byAccount: watch.Index(accountOf)}, s.podChanged},
		{&corev1.Service{}, new(toolscache.Indexer), nil, watch.Typed(s.serviceStored)},
		{&corev1.Namespace{}, &s.namespaces.Indexer, nil, watch.Typed(s.namespaceChanged)},
		{&v1alpha1.VIPPolicy{}, new(toolscache.Indexer), nil, watch.Typed(s.policyChanged)},
		{&discoveryv1.EndpointSlice{}, &s.slices.Indexer, toolscache.Indexers{
			byService: watch.Index(func(slice *discoveryv1.EndpointSlice) []string {
				return []string{serviceOf(slice).String()}
			}),
			byPod:  watch.Index(podsOf),
			byNode: watch.Index(readyNodesOf),
		}, watch.Typed(s.sliceChanged)},
		{&coordinationv1.Lease{}, new(toolscache.Indexer), nil, watch.Typed(s.leaseChanged)},
		{&v1alpha1.VIPAssignment{}, &s.assignments.Indexer, toolscache.Indexers{
			byAddress: watch.Index(addressNamesOf),
		}, watch.Typed(s.assignmentChanged)},
	}
}

// Connect has the Snapshot read one kind from an empty indexer of trimmed objects. The Handler must be called after
// each change to it.
func (s *Snapshot) Connect(kind client.Object, indexer toolscache.Indexer) (watch.Handler, error) {
	for _, source := range s.sources() {
		if reflect.TypeOf(source.kind) == reflect.TypeOf(kind) {
			*source.indexer = indexer
			return func(before, after client.Object) {
				source.handle(before, after)
				if s.NodesHidden {
					s.outdateRanks()
				}
			}, indexer.AddIndexers(source.indexes)
		}
	}
	return nil, fmt.Errorf("a snapshot does not read %T", kind)
}

func serviceIndexes() toolscache.Indexers {
	return toolscache.Indexers{
		byLease:          serviceIndex(func(service *Service) []string { return []string{service.Lease.String()} }),
		byLeaseNamespace: serviceIndex(func(service *Service) []string { return []string{service.Lease.Namespace} }),
		byNamespace:      serviceIndex(func(service *Service) []string { return []string{service.Namespace} }),
		byTie:            serviceIndex((*Service).ties),
		bySpread:         serviceIndex((*Service).spreads),
		byLabel:          serviceIndex((*Service).nodeLabels),
		byPolicy:         serviceIndex((*Service).policyNames),
		byAssignment:     serviceIndex((*Service).AssignmentNames),
		byUnlisted:       serviceIndex((*Service).unlistedNames),
	}
}

func serviceIndex(values func(*Service) []string) toolscache.IndexFunc {
	return watch.Index(func(service *Service) []string {
		if !service.relevant() {
			return nil
		}
		return values(service)
	})
}

// servicesBy returns Services oldest first.
func (s *Snapshot) servicesBy(index, value string) []*Service {
	services := s.services.Find(index, value)
	slices.SortFunc(services, oldestFirst)
	return services
}

// Service returns a Service of any type, or nil.
func (s *Snapshot) Service(key Key) *Service { return s.services.Get(key) }

// Node returns a Node, or nil.
func (s *Snapshot) Node(name string) *corev1.Node { return s.nodes.Get(Key{Name: name}) }

// ServiceKeys returns the keys of all Services.
func (s *Snapshot) ServiceKeys() []Key { return s.services.Keys() }

// LeaseKeys returns the key of every Lease that a Service names.
func (s *Snapshot) LeaseKeys() []Key { return watch.ParseKeys(s.services.ListIndexFuncValues(byLease)) }

// Users returns the Services that name a Lease, oldest first.
func (s *Snapshot) Users(lease Key) []*Service { return s.servicesBy(byLease, lease.String()) }

// Accounts returns the accounts of the pods outside kube-system that look like kube-vip.
func (s *Snapshot) Accounts() []string {
	return slices.DeleteFunc(s.pods.ListIndexFuncValues(byAccount), func(name string) bool { return name == "" })
}

// HasAccount reports whether an account is among the Accounts.
func (s *Snapshot) HasAccount(name string) bool {
	return len(s.pods.Find(byAccount, name)) > 0
}

func accountOf(pod *corev1.Pod) []string {
	if pod == nil || pod.Spec.NodeName == "" || !kubevip.IsPod(pod) {
		return nil
	}
	return []string{kubevip.AccountOf(pod)}
}

func serviceOf(slice *discoveryv1.EndpointSlice) Key {
	return Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

func podsOf(slice *discoveryv1.EndpointSlice) (pods []string) {
	for _, endpoint := range slice.Endpoints {
		if endpoint.TargetRef != nil {
			pods = append(pods, slice.Namespace+"/"+endpoint.TargetRef.Name)
		}
	}
	return pods
}

func addressNamesOf(a *v1alpha1.VIPAssignment) (names []string) {
	if !a.IsNamedAfterItsAddress() {
		return nil
	}
	for _, text := range a.Spec.Addresses {
		if address, err := netip.ParseAddr(text); err == nil {
			names = append(names, v1alpha1.AssignmentName(address))
		}
	}
	return names
}
