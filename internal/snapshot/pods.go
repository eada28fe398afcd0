package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
)

// This file finds the pods that are to be withdrawn when their node dies.

// BackingPod is a ready pod behind a managed VIP.
type BackingPod struct {
	Key Key
	// Services are the managed ones under policy Cluster that it is an endpoint of.
	Services []*Service
}

// HasBackingPods reports whether other nodes send a managed VIP's traffic to pods on a node.
func (s *Snapshot) HasBackingPods(node string) bool {
	return slices.ContainsFunc(s.slices.Find(byNode, node), func(slice *discoveryv1.EndpointSlice) bool {
		return s.backedService(slice) != nil
	})
}

// WithdrawablePods returns the backing pods of a node. It leaves out each that has a Service, of whatever type,
// without a ready endpoint on a node that lives.
func (s *Snapshot) WithdrawablePods(node string, looksDead func(node string) bool) (pods []BackingPod) {
	services := map[Key][]*Service{}
	for _, slice := range s.slices.Find(byNode, node) {
		service := s.backedService(slice)
		for _, endpoint := range slice.Endpoints {
			if service == nil || endpoint.TargetRef == nil || readyNodeOf(endpoint) != node {
				continue
			}
			pod := Key{Namespace: slice.Namespace, Name: endpoint.TargetRef.Name}
			if !slices.Contains(services[pod], service) {
				services[pod] = append(services[pod], service)
			}
		}
	}
	lives := func(endpoint discoveryv1.Endpoint) bool {
		other := ptr.Deref(endpoint.NodeName, "")
		return kubevip.IsReady(endpoint.Conditions) && other != node && !looksDead(other)
	}
	hasLivePod := func(slice *discoveryv1.EndpointSlice) bool { return slices.ContainsFunc(slice.Endpoints, lives) }
	wouldBeLeftEmpty := func(slice *discoveryv1.EndpointSlice) bool {
		return !slices.ContainsFunc(s.slices.Find(byService, serviceOf(slice).String()), hasLivePod)
	}
	for pod, backed := range services {
		if !slices.ContainsFunc(s.slices.Find(byPod, pod.String()), wouldBeLeftEmpty) {
			pods = append(pods, BackingPod{pod, backed})
		}
	}
	sortByTurns(pods)
	return pods
}

// sortByTurns has the namespaces take turns, so that one with very many pods holds up no other.
func sortByTurns(pods []BackingPod) {
	slices.SortFunc(pods, func(a, b BackingPod) int { return strings.Compare(a.Key.String(), b.Key.String()) })
	turns, count := map[Key]int{}, map[string]int{}
	for _, pod := range pods {
		turns[pod.Key] = count[pod.Key.Namespace]
		count[pod.Key.Namespace]++
	}
	slices.SortStableFunc(pods, func(a, b BackingPod) int { return turns[a.Key] - turns[b.Key] })
}

// backedService returns a slice's Service if that is managed and under policy Cluster, or else nil.
func (s *Snapshot) backedService(slice *discoveryv1.EndpointSlice) *Service {
	service := s.services.Get(serviceOf(slice))
	if !service.relevant() || service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal ||
		s.groupOf(s.Topology(), service).Lead == nil {
		return nil
	}
	return service
}

func readyNodeOf(endpoint discoveryv1.Endpoint) string {
	if !kubevip.IsReady(endpoint.Conditions) {
		return ""
	}
	return ptr.Deref(endpoint.NodeName, "")
}

func readyNodesOf(slice *discoveryv1.EndpointSlice) (nodes []string) {
	for _, endpoint := range slice.Endpoints {
		if node := readyNodeOf(endpoint); node != "" && endpoint.TargetRef != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
