package snapshot

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Group is one VIP and its placement: a Service, or the Services that share an address or a Lease. It is immutable.
type Group struct {
	// Lead is the oldest Service with a priority. Its policy governs the group.
	Lead     *Service
	Members  []*Service
	Decision placement.Decision
	// HasEndpoints is set if any member has a ready endpoint.
	HasEndpoints bool
	// Until is when a back-off runs out and the decision may change, or zero.
	Until time.Time

	exclusion  *Exclusion
	vip        placement.VIP
	addresses  []netip.Addr
	assignment *v1alpha1.VIPAssignment
	// contested is set if a Service of another namespace has one of the addresses too.
	contested bool
	// serving has, for each member under policy Local, the nodes with a pod that serves, even if it terminates.
	serving  []sets.Set[string]
	topology *Topology
}

// Shared reports whether the group has more than one Service.
func (g *Group) Shared() bool { return len(g.Members) > 1 }

// Serves reports whether a node can go on serving the connections that it has.
func (g *Group) Serves(node string) bool {
	return len(g.serving) < len(g.Members) ||
		slices.ContainsFunc(g.serving, func(nodes sets.Set[string]) bool { return nodes.Has(node) })
}

// ServesBeside reports whether any other node has a pod that serves under policy Local, even one that terminates.
func (g *Group) ServesBeside(node string) bool {
	return slices.ContainsFunc(g.serving, func(nodes sets.Set[string]) bool {
		return nodes.Len() > 1 || nodes.Len() == 1 && !nodes.Has(node)
	})
}

// groupOf returns a Service's group. It has no Lead if it is not to be placed, and no Decision if it is to be spread.
func (s *Snapshot) groupOf(t *Topology, service *Service) *Group {
	groups := s.groups.Load()
	cached, _ := groups.Load(service)
	if group := watch.As[Group](cached); group != nil && group.topology == t && !s.passed(group.Until) {
		return group
	}
	group := s.readGroup(t, service)
	if group.Lead != nil && group.Lead.Policy.Spread == "" {
		group.Decision = placement.Decide(t.Nodes, group.vip, t.State.Settings.Options)
	}
	for _, member := range group.Members {
		groups.Store(member, group)
	}
	return group
}

func (s *Snapshot) passed(until time.Time) bool {
	return !until.IsZero() && !s.clock.Now().Before(until)
}

func (s *Snapshot) readGroup(t *Topology, service *Service) *Group {
	group := &Group{Members: []*Service{service}, topology: t, exclusion: t.notKubeVips(service)}
	if group.exclusion != nil {
		return group
	}
	group.Members = s.sharers(t, service)
	group.exclusion = s.untouchable(t, group.Members)
	lead := slices.IndexFunc(group.Members, (*Service).OptedIn)
	if lead < 0 || group.exclusion != nil {
		return group
	}
	group.Lead = group.Members[lead]
	group.vip = placement.VIP{Name: group.Lead.Key.String(), Priority: group.Lead.Policy.Priority, Shared: group.Shared()}
	_, group.vip.KubeVipOn = s.leases.evidence(service.Namespace)
	group.vip.Interface = group.Lead.Interface
	if group.addresses = s.ownAddresses(t, group); len(group.addresses) > 0 {
		group.assignment = s.Assignment(v1alpha1.AssignmentName(group.addresses[0]))
	}
	for _, address := range group.addresses {
		for _, other := range s.services.Find(byAssignment, v1alpha1.AssignmentName(address)) {
			group.contested = group.contested || other.Namespace != service.Namespace
		}
	}
	// While an agent announces, the Lease says nothing of where the VIP is, or can be.
	byAgent := agentHolder(group.assignment) != ""
	if byAgent {
		group.vip.Holders = []string{group.assignment.Spec.Holder}
	}
	var formerHolders []string
	for _, member := range group.Members {
		s.addEndpoints(group, member)
		lease := s.Lease(member.Lease)
		if node := nodeOf(t, member, lease); lease == nil || lease.Phase == Released {
			formerHolders = append(formerHolders, node)
		} else {
			group.vip.Holders = append(group.vip.Holders, node)
		}
		if lease != nil && !byAgent {
			s.addBackOffs(group, lease)
		}
	}
	group.vip.Holders = append(group.vip.Holders, formerHolders...)
	return group
}

// nodeOf returns the node that has a Service's VIP, is about to, or had it last.
func nodeOf(t *Topology, service *Service, lease *Lease) string {
	if lease == nil || lease.Phase == Released && lease.LastHolder == "" {
		return t.NodeOf(service.VIPHost())
	}
	return lease.countsTowards(t)
}

// sharers returns a Service and all that kube-vip ties to it, oldest first.
func (s *Snapshot) sharers(t *Topology, service *Service) []*Service {
	members := s.tiedTo(service, func(other *Service) bool { return t.notKubeVips(other) == nil })
	slices.SortFunc(members, oldestFirst)
	return members
}

// tiedTo follows each tie once, so that its cost grows with the group and not with its square.
func (s *Snapshot) tiedTo(service *Service, counts func(*Service) bool) []*Service {
	members, seen, followed := []*Service{service}, sets.New(service.Name), sets.New[string]()
	for i := 0; i < len(members); i++ {
		for _, tie := range members[i].ties() {
			if followed.Has(tie) {
				continue
			}
			followed.Insert(tie)
			for _, other := range s.services.Find(byTie, tie) {
				if !seen.Has(other.Name) && counts(other) {
					seen.Insert(other.Name)
					members = append(members, other)
				}
			}
		}
	}
	return members
}

func (s *Snapshot) addEndpoints(group *Group, service *Service) {
	ready, marked, serving := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, slice := range s.slices.Find(byService, service.Key.String()) {
		for _, endpoint := range slice.Endpoints {
			// With publishNotReadyAddresses every endpoint reads ready, but kube-vip goes by serving.
			is, node := endpoint.Conditions, ptr.Deref(endpoint.NodeName, "")
			if ptr.Deref(is.Serving, ptr.Deref(is.Ready, true)) {
				serving.Insert(node)
			}
			if !ptr.Deref(is.Ready, true) || !ptr.Deref(is.Serving, true) || ptr.Deref(is.Terminating, false) {
				continue
			}
			if ready.Insert(node); !service.Local && endpoint.TargetRef != nil {
				pod, found, _ := s.pods.GetByKey(service.Namespace + "/" + endpoint.TargetRef.Name)
				if found && placement.PodAttractsVIP(pod.(client.Object).GetAnnotations()) {
					marked.Insert(node)
				}
			}
		}
	}
	group.HasEndpoints = group.HasEndpoints || ready.Len() > 0
	switch {
	case service.inAdmission:
	case service.Local:
		group.vip.Required, group.serving = append(group.vip.Required, ready), append(group.serving, serving)
	case marked.Len() > 0:
		group.vip.Marked = append(group.vip.Marked, marked)
	}
}

func (s *Snapshot) addBackOffs(group *Group, lease *Lease) {
	for node, backOff := range lease.Record.BackOffs {
		end := lease.backOffEnds[node]
		if backOff.Incarnation != group.topology.Fleet.On(node).Incarnation || s.passed(end) {
			continue
		}
		if group.vip.BackedOff == nil {
			group.vip.BackedOff = map[string]placement.Reason{}
		}
		group.vip.BackedOff[node], group.Until = backOff.Reason, earlier(group.Until, end)
	}
}
