package observe

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// mostAddresses is how many of one Service's addresses are published.
const mostAddresses = 32

// Election is the move of a VIP that kube-vip made by itself.
const Election record.Kind = "Election"

// Reasons that are not the balancer's.
const (
	LeaseReleased placement.Reason = "LeaseReleased"
	NoLease       placement.Reason = "NoLease"
)

// Holding says who has a Service's VIP. It is the zero Holding for a Service that is no LoadBalancer.
type Holding struct {
	Addresses []string
	// Managed is set if the balancer places the VIP.
	Managed bool
	// Holder is empty if nobody has the VIP.
	Holder string
	// Unsure is set, and Holder empty, until a Lease that looked stale at first sight is renewed or runs out.
	// The holder's clock may be wrong, so whatever has been published should stand.
	Unsure bool
	// Since is when the holder took the Lease, on the clock of whoever wrote that.
	Since time.Time
	// Move and Reason say how the VIP came to the holder, or to have none. From is the node that the balancer took it from.
	Move   record.Kind
	Reason placement.Reason
	From   string
}

func readHolding(service *corev1.Service, view snapshot.View, expired bool) Holding {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return Holding{}
	}
	var h Holding
	kubeVips := !kubevip.Ignores(service) && view.Topology.Fleet.ServesClass(service.Spec.LoadBalancerClass)
	if kubeVips {
		h = readLease(view, expired).bounded()
		// The holder of another namespace's Lease is a tenant's business only if it is a node.
		if _, isNode := view.Topology.Nodes.Get(h.Holder); !isNode && view.Key.Namespace != service.Namespace {
			h.Holder = ""
		}
		if host := hostWithoutElection(service, view); h.Holder == "" && host != "" {
			h = Holding{Holder: host, Move: Election}
		}
	}
	h.Managed = slices.ContainsFunc(view.Services, func(managed *snapshot.Service) bool {
		return managed.Key == Key{Namespace: service.Namespace, Name: service.Name}
	})
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		h.Addresses = append(h.Addresses, cmp.Or(ingress.IP, ingress.Hostname))
	}
	// kube-vip writes the status only after it has taken the VIP.
	if len(h.Addresses) == 0 && (h.Managed || kubeVips && view.Lease != nil) {
		h.Addresses = kubevip.Addresses(service)
	}
	slices.Sort(h.Addresses)
	h.Addresses = slices.DeleteFunc(slices.Compact(h.Addresses), func(address string) bool {
		ip, err := netip.ParseAddr(address)
		return ip.IsUnspecified() || err != nil && len(validation.IsDNS1123Subdomain(address)) > 0
	})
	h.Addresses = h.Addresses[:min(len(h.Addresses), mostAddresses)]
	return h
}

// bounded drops what no kube-vip or balancer would write. A tenant may be able to write the Lease, and must not be
// able to make a record that cannot be sent or read back.
func (h Holding) bounded() Holding {
	h.Holder, h.From, h.Move, h.Reason = plausible(h.Holder), plausible(h.From), plausible(h.Move), plausible(h.Reason)
	if _, err := h.Since.UTC().MarshalText(); err != nil {
		h.Since = time.Time{}
	}
	return h
}

func plausible[Text ~string](text Text) Text {
	if len(text) > validation.DNS1123SubdomainMaxLength || !utf8.ValidString(string(text)) {
		return ""
	}
	return text
}

func readLease(view snapshot.View, expired bool) Holding {
	lease := view.Lease
	if lease == nil {
		return Holding{Reason: NoLease}
	}
	move := lease.Record.Move
	moved := Holding{Move: move.Kind, Reason: move.Reason, From: move.From}
	switch {
	case lease.Open():
		return moved
	case lease.Phase == snapshot.Released:
		return Holding{Reason: LeaseReleased}
	case expired:
		return Holding{Reason: placement.LeaseExpired}
	case looksStale(view):
		return Holding{Unsure: true}
	case lease.Phase == snapshot.Held:
		return readHeld(view, moved)
	// Until the target picks the Lease up, the address stays with the kube-vip that was displaced, if that works.
	case move.Kind == record.Handover:
		return Holding{Holder: move.From}
	case move.Kind == record.HandBack:
		return Holding{Holder: move.To}
	}
	return moved
}

func readHeld(view snapshot.View, moved Holding) Holding {
	lease, move := view.Lease, view.Lease.Record.Move
	// A kube-vip may go by a name that stands for no Node.
	holder := cmp.Or(lease.Node(view.Topology), lease.Holder())
	h := Holding{Holder: holder, Move: Election}
	if acquired := lease.Object.Spec.AcquireTime; acquired != nil {
		h.Since = acquired.Time
	}
	switch {
	// The record outlives its move, so it explains only a holder that took over when it was written.
	case move.To == holder && h.Since.Sub(move.Stamp.Time).Abs() < duration(view):
		moved.Holder, moved.Since = holder, h.Since
		return moved
	case lease.ExpiredUnder != "":
		h.Reason = placement.LeaseExpired
	}
	return h
}

// hostWithoutElection returns kube-vip's own report of the holder, where it holds no election for each Service.
func hostWithoutElection(service *corev1.Service, view snapshot.View) string {
	host := view.Topology.NodeOf(service.Annotations[kubevip.VIPHostKey])
	pod := view.Topology.Fleet.On(host)
	mayBeOff := view.Lease == nil && (!pod.ServesServices || pod.Opaque)
	// Without a status the annotation is only the webhook's default.
	if len(service.Status.LoadBalancer.Ingress) == 0 || view.Topology.Fleet.AbsentFrom(host) || !pod.ElectionOff && !mayBeOff {
		return ""
	}
	return host
}

func duration(view snapshot.View) time.Duration {
	return view.Topology.Timings(view.Lease.Node(view.Topology), view.Lease.Seen).Duration
}

// looksStale reports whether a Lease has not been seen to change, and by its writer's clock ran out before it was listed.
func looksStale(view snapshot.View) bool {
	renewed := view.Lease.Object.Spec.RenewTime
	return !view.Lease.Witnessed && (renewed == nil || view.Lease.Since.Sub(renewed.Time).Abs() >= duration(view))
}
