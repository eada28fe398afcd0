package decide

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// orders are what one VIPAssignment means for this node.
type orders struct {
	name, term string
	addresses  []netip.Addr
	// link is this node's interface for the VIP, if it has a part in it. named is the one that the Service names.
	link, named    string
	byAgent, ready bool
	// isNamed is set on the holder, whoever announces. isVacant is set if there is none.
	isNamed, isVacant bool
	// isForbidden is set if a hard rule has this node fence, whoever announces and whatever fails.
	isForbidden bool

	// ipv6PrefixLength is the one that kube-vip uses on this node, or zero if that is not known.
	ipv6PrefixLength int

	// isBacked is set unless only kube-vip can announce the VIP.
	isBacked bool

	isHolder, isStandby, isDraining bool
	holder                          Peer
	// former is set only if it lost the VIP by failing, and so may not know.
	former          Peer
	standbyMAC      string
	standbyIsFormer bool
	// next are the addresses of the former holder that comes after this node among those that are draining.
	next []netip.Addr
}

func readOrders(assignment *v1alpha1.VIPAssignment, node string) orders {
	spec := assignment.Spec
	o := orders{
		name: assignment.Name, term: assignment.Term(), addresses: parse(spec.Addresses),
		link: spec.Link(node).Interface, named: spec.Interface, standbyMAC: spec.Link(spec.Standby).MAC,
		byAgent: spec.AnnouncedBy == v1alpha1.Agent, isBacked: len(spec.Links) > 0,
		ready:            meta.IsStatusConditionTrue(assignment.Status.Conditions, v1alpha1.ConditionReady),
		ipv6PrefixLength: int(spec.Link(node).IPv6PrefixLength),
		isNamed:          spec.Holder == node, isVacant: spec.Holder == "",
		isHolder: spec.Holder == node, isStandby: spec.Standby == node, standbyIsFormer: spec.Standby == spec.FormerHolder,
	}
	o.isForbidden = spec.AllowedNodes.Excludes(node)
	if o.isForbidden {
		o.isNamed, o.isHolder, o.isStandby = false, false, false
	}
	if o.link == "" || len(o.addresses) == 0 {
		o.isHolder, o.isStandby, o.holder.MAC = false, false, spec.Link(spec.Holder).MAC
		// A holder that cannot answer must not silence the kube-vip that does.
		o.byAgent, o.isBacked = o.byAgent && !o.isNamed, o.isBacked && !o.isNamed
		return o
	}
	peer := func(name string) Peer {
		link := spec.Link(name)
		address := Address{Interface: o.link, IP: sameFamily(parse(link.Addresses), o.addresses[0])}
		return Peer{Address: address, MAC: link.MAC, Witnesses: parse(spec.Witnesses)}
	}
	chain := []string{spec.Holder}
	for _, draining := range spec.Draining {
		// A node that came twice would make packets circle.
		if !slices.Contains(chain, draining.Node) {
			chain = append(chain, draining.Node)
		}
	}
	o.holder = peer(spec.Holder)
	if !slices.Contains(chain, spec.FormerHolder) && spec.FormerHolder != spec.Standby {
		o.former = peer(spec.FormerHolder)
	}
	place := slices.Index(chain, node)
	o.isDraining = place > 0
	if place >= 0 && place+1 < len(chain) {
		o.next = parse(spec.Link(chain[place+1]).Addresses)
	}
	return o
}

func parse(texts []string) (ips []netip.Addr) {
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil {
			ips = append(ips, ip)
		}
	}
	return ips
}

func sameFamily(ips []netip.Addr, like netip.Addr) netip.Addr {
	if i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == like.Is4() }); i >= 0 {
		return ips[i]
	}
	return netip.Addr{}
}
