package standin

import (
	"cmp"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// kube-vip's annotations on a Service.
const (
	AddressesAnnotation = "kube-vip.io/loadbalancerIPs"
	HostAnnotation      = "kube-vip.io/vipHost"
	leaseNameAnnotation = "kube-vip.io/leaseName"
	ignoreAnnotation    = "kube-vip.io/ignore"
)

const loadBalancerClass = "kube-vip.io/kube-vip-class"

// A claim is one address of one Service that this node would serve.
type claim struct {
	service cache.ObjectName
	address netip.Addr
}

// claimsByLease lists the elections that this node should be in now.
func (k *KubeVIP) claimsByLease() map[cache.ObjectName][]claim {
	claims := map[cache.ObjectName][]claim{}
	for _, object := range k.services.GetStore().List() {
		service := object.(*corev1.Service)
		if !handles(service) || !k.hasEndpoint(service) {
			continue
		}
		lease := leaseOf(service)
		for _, address := range addressesOf(service) {
			claims[lease] = append(claims[lease], claim{cache.MetaObjectToName(service), address})
		}
	}
	return claims
}

func handles(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		service.Annotations[ignoreAnnotation] != "true" &&
		ptr.Deref(service.Spec.LoadBalancerClass, loadBalancerClass) == loadBalancerClass
}

func isLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// hasEndpoint counts serving, not ready, endpoints: kube-vip stays with a pod that is terminating.
func (k *KubeVIP) hasEndpoint(service *corev1.Service) bool {
	// The only error is an unknown index.
	slices, _ := k.slices.GetIndexer().ByIndex(byService, service.Namespace+"/"+service.Name)
	for _, object := range slices {
		for _, endpoint := range object.(*discoveryv1.EndpointSlice).Endpoints {
			if !isLocal(service) {
				return true
			}
			serving := ptr.Deref(endpoint.Conditions.Serving, ptr.Deref(endpoint.Conditions.Ready, true))
			if serving && ptr.Deref(endpoint.NodeName, "") == k.config.Node {
				return true
			}
		}
	}
	return false
}

func leaseOf(service *corev1.Service) cache.ObjectName {
	custom := service.Annotations[leaseNameAnnotation]
	if custom == "" || isLocal(service) {
		return cache.NewObjectName(service.Namespace, "kubevip-"+service.Name)
	}
	if namespace, name, found := strings.Cut(custom, "/"); found {
		return cache.NewObjectName(namespace, name)
	}
	return cache.NewObjectName(service.Namespace, custom)
}

func addressesOf(service *corev1.Service) []netip.Addr {
	var addresses []netip.Addr
	for text := range strings.SplitSeq(cmp.Or(service.Annotations[AddressesAnnotation], service.Spec.LoadBalancerIP), ",") {
		if address, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
