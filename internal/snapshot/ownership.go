package snapshot

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// This file decides which namespace an address belongs to: the one that had it first. A Service's age alone would
// not do, since a tenant can edit another's address into an old one.

// claim is when an address entered a Service's status, which no tenant can write. It lasts while that asks for it.
type claim struct {
	// at is zero if that was before we began to watch.
	at time.Time
	// order tells claims of the same second apart.
	order uint64
}

type claims struct {
	mu        sync.RWMutex
	began     time.Time
	count     uint64
	byService map[Key]map[string]claim
}

func (c *claims) update(before, after *Service, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := cmp.Or(after, before).Key
	known := c.byService[key]
	delete(c.byService, key)
	if after == nil || after.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return
	}
	c.count++
	next := claim{now, c.count}
	if before == nil || before.UID != after.UID {
		known, next.at = nil, after.CreationTimestamp.Time
		if !next.at.After(c.began) {
			next = claim{}
		}
	}
	own := map[string]claim{}
	for _, name := range after.AssignmentNames() {
		own[name] = next
	}
	for _, name := range after.claimed {
		if earlier, found := known[name]; found {
			own[name] = earlier
		}
	}
	c.byService[key] = own
}

// first returns the Service with the earliest claim to an address, and whether we saw that being made.
func (c *claims) first(name string, services []*Service) (first *Service, witnessed bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	of := func(service *Service) claim {
		if known, found := c.byService[service.Key][name]; found && !service.inAdmission {
			return known
		}
		// The cache can be ahead of its handlers.
		return claim{at: c.began.AddDate(1000, 0, 0)}
	}
	first = slices.MinFunc(services, func(a, b *Service) int {
		return cmp.Or(of(a).at.Compare(of(b).at), cmp.Compare(of(a).order, of(b).order), oldestFirst(a, b))
	})
	return first, !of(first).at.IsZero()
}

// FirstClaimant returns the one among some Services that an address belongs to.
func (s *Snapshot) FirstClaimant(address netip.Addr, services []*Service) *Service {
	return s.firstClaimant(v1alpha1.AssignmentName(address), services)
}

func (s *Snapshot) firstClaimant(name string, services []*Service) *Service {
	first, witnessed := s.claims.first(name, services)
	namespace := first.Namespace
	// What an earlier balancer has seen is in the VIPAssignment. So is a claim that no status shows any more.
	witnessed = witnessed && len(s.retainers(name)) == 0
	for _, a := range s.assignments.Find(byAddress, name) {
		isNamed := func(service *Service) bool { return service.Namespace == a.Spec.Services[0].Namespace }
		if !witnessed && len(a.Spec.Services) > 0 && slices.ContainsFunc(services, isNamed) {
			namespace = a.Spec.Services[0].Namespace
		}
	}
	others := func(service *Service) bool { return service.Namespace != namespace }
	return slices.MinFunc(slices.DeleteFunc(slices.Clone(services), others), oldestFirst)
}

// claimants returns the Services that have the address of this name in their status, whoever serves them, or have
// Retained it.
func (s *Snapshot) claimants(name string) []*Service {
	return append(s.services.Find(byAssignment, name), s.retainers(name)...)
}

// owner returns the claimant that the address belongs to, or nil. Within a namespace, kube-vip's come first.
func (s *Snapshot) owner(t *Topology, name string) *Service {
	claimants := s.claimants(name)
	if len(claimants) <= 1 {
		return cmp.Or(claimants...)
	}
	first := s.firstClaimant(name, claimants)
	claimants = slices.DeleteFunc(claimants, func(other *Service) bool {
		return other.Namespace != first.Namespace || !t.IsKubeVips(other)
	})
	if len(claimants) == 0 {
		return first
	}
	return slices.MinFunc(claimants, oldestFirst)
}

func (s *Service) addressNamed(name string) netip.Addr {
	return s.ips[slices.Index(s.PossibleAssignmentNames(), name)]
}

// Contested returns an address and its owner, if that is left to kube-vip and an older Service of another namespace
// has come to claim the address. Only a VIPAssignment can tell the next balancer which came first.
func (s *Snapshot) Contested(name string) (address netip.Addr, owner *Service) {
	t := s.Topology()
	owner = s.owner(t, name)
	if owner == nil || s.groupOf(t, owner).Lead != nil {
		return address, nil
	}
	isOlder := func(other *Service) bool {
		return other.Namespace != owner.Namespace && oldestFirst(other, owner) < 0 && t.IsKubeVips(other)
	}
	if !slices.ContainsFunc(s.claimants(name), isOlder) {
		return address, nil
	}
	return owner.addressNamed(name), owner
}

// Restricted returns an address and its owner, if that is left alone although a VIPPolicy has a hard rule for it.
// A tenant can have a Service left alone at will, and must not escape the rule by that.
func (s *Snapshot) Restricted(name string) (address netip.Addr, owner *Service) {
	t := s.Topology()
	owner = s.owner(t, name)
	if owner == nil || len(owner.Policy.Rules) == len(owner.Own.Rules) || !t.IsKubeVips(owner) {
		return address, nil
	}
	address = owner.addressNamed(name)
	if left := s.groupOf(t, owner).exclusion; left == nil || left.Reason == EveryNodeAdvertises || t.IsClusters(address) {
		return address, nil
	}
	return address, owner
}

// FencesLeftAlone reports whether a Service that is left alone is Restricted, and may not be on a node.
func (s *Snapshot) FencesLeftAlone(service *Service, node string) bool {
	isRestricted := func(name string) bool { _, owner := s.Restricted(name); return owner != nil }
	if len(service.Policy.Rules) == 0 || !slices.ContainsFunc(service.PossibleAssignmentNames(), isRestricted) {
		return false
	}
	_, forbidden := s.Topology().Nodes.Split(service.Policy.Rules)
	return slices.Contains(forbidden, node)
}

// ownAddresses leaves out a node's address, the API server's, and one that belongs to another namespace.
func (s *Snapshot) ownAddresses(t *Topology, group *Group) (addresses []netip.Addr) {
	for _, member := range group.Members {
		addresses = append(addresses, s.vipsOf(member)...)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.DeleteFunc(slices.Compact(addresses), func(address netip.Addr) bool {
		owner := s.owner(t, v1alpha1.AssignmentName(address))
		return owner == nil || owner.Namespace != group.Members[0].Namespace || t.IsClusters(address)
	})
}

// IsClusters reports whether an address is a node's or the API server's.
func (t *Topology) IsClusters(address netip.Addr) bool {
	return t.addresses.Has(address.String()) || t.Fleet.HasControlPlaneVIP([]string{address.String()})
}

// FormerLetsGo returns when the kube-vip that the agents last moved a VIP away from has dropped the address.
// It is zero unless the Lease has followed that move.
func (s *Snapshot) FormerLetsGo(a *v1alpha1.VIPAssignment) time.Time {
	t := s.Topology()
	owner := s.owner(t, a.Name)
	if owner == nil || a.Spec.AnnouncedBy != v1alpha1.Agent {
		return time.Time{}
	}
	lease := s.Lease(owner.Lease)
	if lease == nil || lease.Node(t) != a.Spec.Holder || lease.DisplacedAt.IsZero() {
		return time.Time{}
	}
	return lease.DisplacedAt.Add(t.Timings(a.Spec.FormerHolder, lease.Seen).ReleaseDelay())
}

// IsAbandoned reports whether no Service has or asks for an address of a VIPAssignment any more, and which nodes'
// agents still see one of them on an interface.
func (s *Snapshot) IsAbandoned(a *v1alpha1.VIPAssignment) (abandoned bool, leftOn []string) {
	t := s.Topology()
	for _, text := range a.Spec.Addresses {
		address, err := netip.ParseAddr(text)
		if err != nil || t.IsClusters(address) {
			return false, nil
		}
		name := v1alpha1.AssignmentName(address)
		if len(s.claimants(name)) > 0 || slices.ContainsFunc(s.services.Find(byUnlisted, name), t.IsKubeVips) {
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
