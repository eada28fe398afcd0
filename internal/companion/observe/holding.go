package observe

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// mostAddresses is how many of one Service's addresses are published.
const mostAddresses = 32

// Holding says who has a Service's VIP. It is the zero Holding for a Service that is no LoadBalancer.
// While it is Unsure, whatever has been published should stand.
type Holding struct {
	assignment.Location
	Addresses []string
	// Managed is set if the balancer places the VIP.
	Managed bool
}

func readHolding(service *snapshot.Service, view snapshot.View, location assignment.Location) Holding {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return Holding{}
	}
	var h Holding
	kubeVips := view.Topology.IsKubeVips(service)
	if kubeVips {
		h.Location = publishable(service, view, location)
	}
	h.Managed = slices.ContainsFunc(view.Services, func(managed *snapshot.Service) bool {
		return managed.Key == service.Key
	})
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		h.Addresses = append(h.Addresses, cmp.Or(ingress.IP, ingress.Hostname))
	}
	// kube-vip writes the status only after it has taken the VIP.
	if len(h.Addresses) == 0 && (h.Managed || kubeVips && view.Lease != nil) {
		h.Addresses = slices.Clone(service.Addresses)
	}
	slices.Sort(h.Addresses)
	h.Addresses = slices.DeleteFunc(slices.Compact(h.Addresses), func(address string) bool {
		ip, err := netip.ParseAddr(address)
		return ip.IsUnspecified() || err != nil && len(validation.IsDNS1123Subdomain(address)) > 0
	})
	h.Addresses = h.Addresses[:min(len(h.Addresses), mostAddresses)]
	return h
}

// publishable drops what no kube-vip would write. A tenant may be able to write the Lease, and must not be able to
// make a record that cannot be sent or read back.
func publishable(service *snapshot.Service, view snapshot.View, l assignment.Location) assignment.Location {
	if l.Unsure {
		return assignment.Location{Unsure: true}
	}
	// A kube-vip may go by a name that stands for no Node. In another namespace that is no business of a tenant's.
	if l.Holder == "" && l.ByLease && view.Key.Namespace == service.Namespace {
		if name := view.Lease.Holder(); len(name) <= validation.DNS1123SubdomainMaxLength && utf8.ValidString(name) {
			l.Holder = name
		}
	}
	if _, err := l.Since.UTC().MarshalText(); err != nil {
		l.Since = time.Time{}
	}
	return l
}
