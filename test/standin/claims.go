package standin

import (
	"cmp"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// globalLease decides who has every address when there is no election for each Service.
var globalLease = cache.NewObjectName(metav1.NamespaceSystem, "plndr-svcs-lock")

// claimsByLease lists the elections that this node should be in now.
func (k *KubeVIP) claimsByLease() map[cache.ObjectName][]claim {
	claims := map[cache.ObjectName][]claim{}
	if k.config.GlobalElection {
		claims[globalLease] = nil
	}
	for _, service := range k.handledServices() {
		if !k.hasEndpoint(service) {
			continue
		}
		lease := leaseOf(service)
		if k.config.GlobalElection {
			lease = globalLease
		}
		claims[lease] = append(claims[lease], claimsOf(service)...)
	}
	return claims
}

// possibleClaims lists those of every Service, wherever its endpoints are.
func (k *KubeVIP) possibleClaims() map[claim]bool {
	claims := map[claim]bool{}
	for _, service := range k.handledServices() {
		for _, c := range claimsOf(service) {
			claims[c] = true
		}
	}
	return claims
}

// release ends a claim that this node has lost, unless another Service has the same address. kube-vip then skips its
// cleanup, and goes on announcing until it is stopped or the Service goes.
func (k *KubeVIP) release(lost claim) {
	for c := range k.possibleClaims() {
		if c.address == lost.address && c.service != lost.service {
			return
		}
	}
	k.addresses.drop(func(c claim) bool { return c == lost })
}

func (k *KubeVIP) handledServices() []*corev1.Service {
	var services []*corev1.Service
	for _, object := range k.services.GetStore().List() {
		if service := object.(*corev1.Service); handles(service) {
			services = append(services, service)
		}
	}
	return services
}

func handles(service *corev1.Service) bool {
	if _, namesLease := service.Annotations[leaseNameAnnotation]; namesLease && isLocal(service) {
		return false
	}
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		service.Annotations[ignoreAnnotation] != "true" &&
		ptr.Deref(service.Spec.LoadBalancerClass, loadBalancerClass) == loadBalancerClass &&
		len(addressesOf(service)) > 0
}

func claimsOf(service *corev1.Service) []claim {
	var claims []claim
	for _, address := range addressesOf(service) {
		claims = append(claims, claim{cache.MetaObjectToName(service), address})
	}
	return claims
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
			serving := ptr.Deref(endpoint.Conditions.Serving, false)
			if serving && ptr.Deref(endpoint.NodeName, "") == k.config.Node {
				return true
			}
		}
	}
	return false
}

func leaseOf(service *corev1.Service) cache.ObjectName {
	custom := service.Annotations[leaseNameAnnotation]
	if custom == "" {
		return cache.NewObjectName(service.Namespace, "kubevip-"+service.Name)
	}
	if namespace, name, found := strings.Cut(custom, "/"); found {
		return cache.NewObjectName(namespace, name)
	}
	return cache.NewObjectName(service.Namespace, custom)
}

func addressesOf(service *corev1.Service) []netip.Addr {
	var addresses []netip.Addr
	list := cmp.Or(service.Annotations[AddressesAnnotation], service.Spec.LoadBalancerIP)
	for text := range strings.SplitSeq(list, ",") {
		if address, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
