package snapshot

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
)

// The indexes.
const (
	byLease      = "lease"
	byTie        = "tie"
	bySpread     = "spread"
	byLabel      = "label"
	byAssignment = "assignment"
	byService    = "service"
	byPod        = "pod"
	byAccount    = "account"
)

// Handler takes in a change to an object. Either side is nil if the object does not exist.
type Handler func(before, after client.Object)

// source is one kind of object that a Snapshot reads.
type source struct {
	kind    client.Object
	indexer *toolscache.Indexer
	indexes toolscache.Indexers
	handle  Handler
}

func (s *Snapshot) sources() []source {
	return []source{
		{&corev1.Node{}, &s.nodes, nil, typed(s.nodeChanged)},
		{&corev1.Pod{}, &s.pods, toolscache.Indexers{byAccount: index(accountOf)}, s.podChanged},
		{&corev1.Service{}, &s.services, toolscache.Indexers{
			byLease:      serviceIndex(func(service *Service) []string { return []string{service.Lease.String()} }),
			byTie:        serviceIndex((*Service).ties),
			bySpread:     serviceIndex((*Service).spreads),
			byLabel:      serviceIndex((*Service).labels),
			byAssignment: serviceIndex((*Service).assignmentNames),
		}, typed(s.serviceChanged)},
		{&discoveryv1.EndpointSlice{}, &s.slices, toolscache.Indexers{
			byService: index(func(slice *discoveryv1.EndpointSlice) []string { return []string{serviceOf(slice)} }),
			byPod:     index(podsOf),
		}, typed(s.sliceChanged)},
		{&coordinationv1.Lease{}, new(toolscache.Indexer), nil, typed(s.leaseChanged)},
		{&v1alpha1.VIPAssignment{}, &s.assignments, nil, typed(s.assignmentChanged)},
	}
}

// Connect has the Snapshot read one kind from an empty indexer of trimmed objects. The Handler must be called after
// each change to it.
func (s *Snapshot) Connect(kind client.Object, indexer toolscache.Indexer) (Handler, error) {
	for _, source := range s.sources() {
		if reflect.TypeOf(source.kind) == reflect.TypeOf(kind) {
			*source.indexer = indexer
			return source.handle, indexer.AddIndexers(source.indexes)
		}
	}
	return nil, fmt.Errorf("a snapshot does not read %T", kind)
}

func typed[T any](handle func(before, after *T)) Handler {
	return func(before, after client.Object) { handle(as[T](before), as[T](after)) }
}

func as[T any](object any) *T {
	typed, _ := object.(*T)
	return typed
}

func index[T any](values func(*T) []string) toolscache.IndexFunc {
	return func(object any) ([]string, error) {
		if typed := as[T](object); typed != nil {
			return values(typed), nil
		}
		return nil, nil
	}
}

func serviceIndex(values func(*Service) []string) toolscache.IndexFunc {
	return index(func(service *Service) []string {
		if !service.relevant() {
			return nil
		}
		return values(service)
	})
}

func lookUp[T any](indexer toolscache.Indexer, index, value string) []*T {
	objects, _ := indexer.ByIndex(index, value) // fails only for an index that does not exist
	found := make([]*T, len(objects))
	for i, object := range objects {
		found[i] = object.(*T)
	}
	return found
}

func get(indexer toolscache.Indexer, key string) any {
	object, _, _ := indexer.GetByKey(key) // an indexer in memory cannot fail
	return object
}

// servicesBy returns Services oldest first.
func (s *Snapshot) servicesBy(index, value string) []*Service {
	services := lookUp[Service](s.services, index, value)
	slices.SortFunc(services, oldestFirst)
	return services
}

// Service returns a Service of any type, or nil.
func (s *Snapshot) Service(key Key) *Service { return as[Service](get(s.services, key.String())) }

// ServiceKeys returns the keys of all Services.
func (s *Snapshot) ServiceKeys() []Key { return parseKeys(s.services.ListKeys()) }

// LeaseKeys returns the key of every Lease that a Service names.
func (s *Snapshot) LeaseKeys() []Key { return parseKeys(s.services.ListIndexFuncValues(byLease)) }

// Users returns the Services that name a Lease, oldest first.
func (s *Snapshot) Users(lease Key) []*Service { return s.servicesBy(byLease, lease.String()) }

func parseKeys(texts []string) []Key {
	keys := make([]Key, len(texts))
	for i, text := range texts {
		keys[i].Namespace, keys[i].Name, _ = strings.Cut(text, "/")
	}
	return keys
}

// Accounts returns the accounts of the pods outside kube-system that look like kube-vip.
func (s *Snapshot) Accounts() []string {
	return slices.DeleteFunc(s.pods.ListIndexFuncValues(byAccount), func(name string) bool { return name == "" })
}

// HasAccount reports whether an account is among the Accounts.
func (s *Snapshot) HasAccount(name string) bool {
	return len(lookUp[corev1.Pod](s.pods, byAccount, name)) > 0
}

func accountOf(pod *corev1.Pod) []string {
	if pod == nil || pod.Spec.NodeName == "" || !kubevip.IsPod(pod) {
		return nil
	}
	return []string{kubevip.AccountOf(pod)}
}

func serviceOf(slice *discoveryv1.EndpointSlice) string {
	return slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
}

func podsOf(slice *discoveryv1.EndpointSlice) (pods []string) {
	for _, endpoint := range slice.Endpoints {
		if endpoint.TargetRef != nil {
			pods = append(pods, slice.Namespace+"/"+endpoint.TargetRef.Name)
		}
	}
	return pods
}
