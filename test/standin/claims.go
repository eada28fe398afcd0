package standin

import (
	"cmp"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// A claim is one address of one Service that this node would serve.
type claim struct {
	service cache.ObjectName
	site
}

// A site is an address on an interface.
type site struct {
	on      Interface
	address netip.Addr
}

// noLease stands for the Lease of the addresses that need no election.
var noLease cache.ObjectName

// claimsByLease lists the elections that this node should be in now.
func (k *KubeVIP) claimsByLease() map[cache.ObjectName][]claim {
	k.watched.mu.Lock()
	defer k.watched.mu.Unlock()
	claims := map[cache.ObjectName][]claim{}
	if k.config.Election == Global {
		claims[k.config.globalLease()] = nil
	}
	for _, w := range k.watched.byName {
		lease := k.config.leaseOf(w.service)
		if !w.asleep && w.hasEndpoint(k.config.Node) {
			claims[lease] = append(claims[lease], k.claimsOf(w)...)
		}
	}
	return claims
}

// possibleClaims lists those of every Service, wherever its endpoints are.
func (k *KubeVIP) possibleClaims() map[claim]bool {
	k.watched.mu.Lock()
	defer k.watched.mu.Unlock()
	claims := map[claim]bool{}
	for _, w := range k.watched.byName {
		for _, c := range k.claimsOf(w) {
			claims[c] = true
		}
	}
	return claims
}

// release ends a claim that this node has lost, unless another Service has the same address. kube-vip then skips its
// cleanup, and goes on announcing until it is stopped or the Service goes. It does withdraw a route, and a global
// leader does not clean up in this way.
func (k *KubeVIP) release(lease cache.ObjectName, lost claim) {
	if !k.config.Routed && lease != k.config.globalLease() {
		for c := range k.possibleClaims() {
			if c.address == lost.address && c.service != lost.service {
				return
			}
		}
	}
	k.addresses.drop(func(c claim) bool { return c == lost })
}

func (k *KubeVIP) claimsOf(w *watched) (claims []claim) {
	for _, address := range k.config.addressesOf(w.service) {
		claims = append(claims, claim{cache.MetaObjectToName(w.service), site{w.on, address}})
	}
	return claims
}

func (c Config) globalLease() cache.ObjectName {
	return cache.NewObjectName(metav1.NamespaceSystem, cmp.Or(c.GlobalLease, "plndr-svcs-lock"))
}

func (c Config) leaseOf(service *corev1.Service) cache.ObjectName {
	switch {
	case forcesElection(service):
	case c.Election == Global:
		return c.globalLease()
	case c.Election == NoElection:
		return noLease
	}
	custom := service.Annotations[LeaseNameAnnotation]
	if namespace, name, found := strings.Cut(custom, "/"); found {
		return cache.NewObjectName(namespace, name)
	}
	return cache.NewObjectName(service.Namespace, cmp.Or(custom, "kubevip-"+service.Name))
}

func (c Config) addressesOf(service *corev1.Service) (addresses []netip.Addr) {
	list := cmp.Or(service.Annotations[AddressesAnnotation], service.Spec.LoadBalancerIP)
	for text := range strings.SplitSeq(list, ",") {
		address, _ := netip.ParseAddr(strings.TrimSpace(text))
		if address.IsUnspecified() {
			address = c.DHCPAddress
		}
		if address.IsValid() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
