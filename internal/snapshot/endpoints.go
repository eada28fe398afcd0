package snapshot

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// addEndpoints takes in a member's pods. With bySlices a node must also be one that a kube-vip which reads
// EndpointSlices would compete on. holder has the member's Lease, if any node has.
func (s *Snapshot) addEndpoints(group *Group, service *Service, bySlices bool, holder string) {
	ready, marked, serving := sets.New[string](), sets.New[string](), sets.New[string]()
	all := s.slices.Find(byService, service.Key.String())
	for _, slice := range all {
		group.Slices.Insert(slice.Name)
		for _, endpoint := range slice.Endpoints {
			is, node := endpoint.Conditions, ptr.Deref(endpoint.NodeName, "")
			if ptr.Deref(is.Serving, ptr.Deref(is.Ready, true)) {
				serving.Insert(node)
			}
			if !kubevip.IsReady(endpoint.Conditions) {
				continue
			}
			if service.Local && is.Serving == nil {
				group.NeverSaysServing = true
				if bySlices {
					continue
				}
			}
			ready.Insert(node)
			if !service.Local && endpoint.TargetRef != nil {
				pod, found, _ := s.pods.GetByKey(service.Namespace + "/" + endpoint.TargetRef.Name)
				if found && placement.PodAttractsVIP(pod.(client.Object).GetAnnotations()) {
					marked.Insert(node)
				}
			}
		}
	}
	group.HasEndpoints = group.HasEndpoints || ready.Len() > 0
	group.HasServingPod = group.HasServingPod || serving.Len() > 0
	group.offerForCheck(service, ready)
	if latest := latestSlices(all); service.Local && bySlices && len(latest) < len(all) {
		group.HasSeveralSlices, ready = true, knownToKubeVip(ready, latest, holder)
	}
	switch {
	case service.inAdmission:
	case service.Local:
		group.vip.Required, group.serving = append(group.vip.Required, ready), append(group.serving, serving)
	case marked.Len() > 0:
		group.vip.Marked = append(group.vip.Marked, marked)
	}
}

// latestSlices returns the one of each address family that changed last. kube-vip forgets the others.
func latestSlices(all []*discoveryv1.EndpointSlice) (latest []*discoveryv1.EndpointSlice) {
	for _, slice := range all {
		i := slices.IndexFunc(latest, func(other *discoveryv1.EndpointSlice) bool {
			return other.AddressType == slice.AddressType
		})
		if i < 0 {
			latest = append(latest, slice)
		} else if order, _ := resourceversion.CompareResourceVersion(slice.ResourceVersion,
			latest[i].ResourceVersion); order > 0 {
			latest[i] = slice
		}
	}
	return latest
}

// knownToKubeVip narrows the nodes with a ready pod to those in the latest slices, if any is. A holder stays:
// a kube-vip that has restarted since may have read the slices in another order.
func knownToKubeVip(ready sets.Set[string], latest []*discoveryv1.EndpointSlice, holder string) sets.Set[string] {
	known := sets.New[string]()
	for _, slice := range latest {
		for _, endpoint := range slice.Endpoints {
			if kubevip.IsReady(endpoint.Conditions) {
				known.Insert(ptr.Deref(endpoint.NodeName, ""))
			}
		}
	}
	if known.Len() == 0 {
		return ready
	}
	return ready.Intersection(known.Insert(holder))
}
