package snapshot

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Sharing is what limits the moves of a group's VIP, above all that other Services have its address.
type Sharing struct {
	// Guest is set if an older Service of another namespace has the address, and so decides its node.
	// HasGuest is set on that one's group.
	Guest, HasGuest bool
	// OwnersNode is the node on which the Service that decides has the address, if that is known.
	OwnersNode string
	// LeavesAddress is set if a kube-vip that loses the Lease keeps the address.
	LeavesAddress bool
	// Pinned says why the VIP stays on a node for as long as that is able, if it does.
	Pinned string
	// Unsteered is set if even its first node is best left to kube-vip's election. A node that has all the Leases of
	// an address is sure to keep it when its pod fails, where one that has some of them may not.
	Unsteered bool
}

// Shared reports whether more than one Service has the VIP.
func (g *Group) Shared() bool { return len(g.Members) > 1 || g.Guest || g.HasGuest }

func (s *Snapshot) readSharing(group *Group) {
	t := group.topology
	group.HasGuest = s.hasGuest(t, group)
	pod, shared := t.Fleet.Like(""), group.Shared()
	has := func(trait func(*Service) bool) bool { return slices.ContainsFunc(group.Members, trait) }
	if lease := s.Lease(group.Lead.Lease); len(group.Members) > 1 && !group.Guest && lease != nil && lease.Phase == Held {
		group.OwnersNode = lease.Node(t)
	}
	// A route is withdrawn even so.
	group.LeavesAddress = (shared || pod.KeepsAddress) && !pod.Mode.IsRouted()
	switch {
	case has(func(member *Service) bool { return member.isDynamic }):
		group.Pinned = "it gets its address by DHCP, and may get another one on another node"
	case group.Guest:
		group.Pinned = "an older Service of another namespace has the address, and decides its node"
	case !group.LeavesAddress || agentHolder(group.assignment) != "":
	case shared:
		group.Pinned = "it is shared with another Service, and without agents kube-vip would leave the address behind"
	default:
		group.Pinned = "kube-vip has vip_preserve_on_leadership_loss, and without agents would leave the address behind"
	}
	noFence := !t.HasAgents() || pod.WhyOnlyItAnnounces() != "" ||
		has(func(member *Service) bool { return member.leftToKubeVip != "" })
	group.Unsteered = (len(group.Members) > 1 || group.Guest) && group.LeavesAddress && noFence &&
		has(func(member *Service) bool { return member.Local })
}

// hasGuest goes by the Services' status, which no tenant can write.
func (s *Snapshot) hasGuest(t *Topology, group *Group) bool {
	return slices.ContainsFunc(group.addresses, func(address netip.Addr) bool {
		return slices.ContainsFunc(s.services.Find(byAssignment, v1alpha1.AssignmentName(address)),
			func(other *Service) bool { return other.Namespace != group.Lead.Namespace && t.IsKubeVips(other) })
	})
}

// followOwner makes a group that has no address of its own the Guest of the namespace that has one of its addresses.
// It then goes by the owner's priority, after the node that the address is on.
func (s *Snapshot) followOwner(t *Topology, group *Group) {
	oldest, addresses := group.Members[0], sets.New[string]()
	for _, member := range group.Members {
		addresses.Insert(member.Addresses...)
	}
	for _, text := range sets.List(addresses) {
		address, err := netip.ParseAddr(text)
		if err != nil {
			continue
		}
		owner := s.owner(t, v1alpha1.AssignmentName(address))
		if owner == nil || owner.Namespace == oldest.Namespace || oldestFirst(owner, oldest) > 0 {
			continue
		}
		host := s.groupOf(t, owner)
		if host.Lead == nil && group.Lead == nil {
			return
		}
		lead, node := *oldest, nodeOf(t, owner, s.Lease(owner.Lease))
		lead.Policy = placement.Policy{Priority: placement.Priority{{}}}
		if host.Lead != nil {
			lead.Policy.Priority, group.assignment = host.Lead.Policy.Priority, host.assignment
		}
		if holder := agentHolder(group.assignment); holder != "" {
			node = holder
		}
		if node != "" {
			// A full priority gives up its last entry.
			lead.Policy.Priority = slices.Concat(placement.Priority{{Node: node}}, lead.Policy.Priority)
			lead.Policy.Priority = lead.Policy.Priority[:min(len(lead.Policy.Priority), placement.MaxPriorityEntries)]
		}
		group.Lead, group.Guest, group.OwnersNode = &lead, true, node
		return
	}
}

// ownAddresses leaves out a node's address, the API server's, and one that an older Service of another namespace has.
func (s *Snapshot) ownAddresses(t *Topology, group *Group) (addresses []netip.Addr) {
	for _, member := range group.Members {
		addresses = append(addresses, member.Served...)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.DeleteFunc(slices.Compact(addresses), func(address netip.Addr) bool {
		owner := s.owner(t, v1alpha1.AssignmentName(address))
		return owner == nil || owner.Namespace != group.Members[0].Namespace || t.isClusters(address)
	})
}

// isClusters reports whether an address is a node's or the API server's.
func (t *Topology) isClusters(address netip.Addr) bool {
	return t.addresses.Has(address.String()) || t.Fleet.HasControlPlaneVIP([]string{address.String()})
}

// owner returns the oldest Service of kube-vip's that has the address of this name, or nil.
func (s *Snapshot) owner(t *Topology, name string) *Service {
	services := s.servicesBy(byAssignment, name)
	if i := slices.IndexFunc(services, t.IsKubeVips); i >= 0 {
		return services[i]
	}
	return nil
}

// IsAbandoned reports whether nothing has a claim to the addresses of a VIPAssignment any more, and which nodes'
// agents still see one of them on an interface.
func (s *Snapshot) IsAbandoned(a *v1alpha1.VIPAssignment) (abandoned bool, leftOn []string) {
	t := s.Topology()
	for _, text := range a.Spec.Addresses {
		address, err := netip.ParseAddr(text)
		if err != nil || t.isClusters(address) || len(s.services.Find(byAssignment, v1alpha1.AssignmentName(address))) > 0 {
			return false, nil
		}
	}
	for node, report := range s.agents.about(t, a) {
		if report.Stray {
			leftOn = append(leftOn, node)
		}
	}
	return true, slices.Sorted(slices.Values(leftOn))
}
