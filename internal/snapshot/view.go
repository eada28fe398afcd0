package snapshot

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// View is everything that bears on one Lease. It is immutable.
type View struct {
	Key Key
	// Topology is that of the kube-vips that serve the Services.
	Topology *Topology
	// Lease is nil if it does not exist.
	Lease *Lease
	// Leader is the Lease of kube-vip's global election, if one of those holds that, and it exists.
	Leader *Lease
	// Named is set if any Service names the Lease, whether it asks to be placed or not.
	Named bool
	// Group is nil unless the Lease is ours to steer.
	Group *Group
	// Services are the members of the group that use this Lease, oldest first.
	Services []*Service
	// LeftAlone are the Services that name this Lease, ask to be placed, and are not.
	LeftAlone []LeftAlone
	// Unmanaged are kube-vip's other Services that name this Lease.
	Unmanaged []*Service
	// Addresses are the group's own, IPv4 first.
	Addresses []netip.Addr
	// Assignment is the one that is stored for those, or nil.
	Assignment *v1alpha1.VIPAssignment
	// ByAgent is set if that gives the VIP to the agents, and the product has not gone altogether.
	ByAgent bool
	// Reports has, by node, what the agents say about its present term.
	Reports map[string]VIPReport

	// UnrecordedHolder is a node that reports a takeover. It is not set for the balancer, which judges such reports.
	UnrecordedHolder string
	// OtherLeases are those of the group's other members, in the lead's View.
	OtherLeases []*Lease

	identities map[string]string
	source     *Snapshot
	// stored is Assignment, also for a Lease that does not lead.
	stored *v1alpha1.VIPAssignment
}

// LeftAlone is a Service with its Exclusion.
type LeftAlone struct {
	Service *Service
	Exclusion
}

// All returns every Service of the View, placed or not.
func (v View) All() []*Service {
	services := slices.Concat(v.Services, v.Unmanaged)
	for _, left := range v.LeftAlone {
		services = append(services, left.Service)
	}
	return services
}

// Name lists the View's Services.
func (v View) Name() string {
	var names []string
	for _, service := range v.All() {
		names = append(names, service.Key.String())
	}
	return cmp.Or(strings.Join(names, "+"), "Lease "+v.Key.String())
}

// Timings returns those of a node's kube-vip.
func (v View) Timings(node string) kubevip.Timings {
	return v.Topology.Timings(node, cmp.Or(v.Leader, v.Lease, &Lease{}).Seen)
}

// HasGlobalElection reports whether some kube-vip has every address for as long as it leads, whatever the Lease says.
func (v View) HasGlobalElection() bool { return len(v.Topology.Fleet.LeaderLeases()) > 0 }

// LeaseFollows reports whether kube-vip can be brought to the node on which an agent announces a managed VIP.
// If not, it is left where it is, behind a fence.
func (v View) LeaseFollows() bool { return !v.HasGlobalElection() && !v.Group.LeavesAddress }

// Leads reports whether the Lease is that of the group's lead, which speaks for the group.
func (v View) Leads() bool { return v.Group != nil && v.Group.Lead.Lease == v.Key && !v.Group.Guest }

// AssignmentName returns the name of the VIPAssignment that the View calls for, or "".
func (v View) AssignmentName() string {
	if len(v.Addresses) == 0 || !v.Leads() {
		return ""
	}
	return v1alpha1.AssignmentName(v.Addresses[0])
}

// View returns what is known and decided about a Lease.
func (s *Snapshot) View(lease Key) View {
	view, _ := s.view(lease, true)
	return view
}

// TryView is View, but fails where that would wait for another caller to plan the Lease's spread group.
func (s *Snapshot) TryView(lease Key) (view View, ok bool) { return s.view(lease, false) }

// Views returns the View of every Lease that a Service names, in no order.
func (s *Snapshot) Views() (views []View) {
	for _, key := range s.LeaseKeys() {
		views = append(views, s.View(key))
	}
	return views
}

// Suppose returns the cluster as it would be if change were made to its nodes. It does not follow later changes.
func (s *Snapshot) Suppose(change func(*placement.Node)) *Snapshot { return s.snapshot(change) }

func (s *Snapshot) view(key Key, wait bool) (view View, ok bool) {
	users := s.Users(key)
	view = View{Key: key, Lease: s.Lease(key), Topology: s.Topology(), Named: len(users) > 0, source: s}
	view.identities, _ = s.leases.evidence(key.Namespace)
	for _, service := range users {
		switch group := s.groupOf(view.Topology, service); {
		case group.Lead != nil:
			view.Group, view.Services = group, append(view.Services, service)
		case group.exclusion != nil && (service.IsAnnotated() || service.OptedIn() && view.Topology.IsKubeVips(service)):
			view.LeftAlone = append(view.LeftAlone, LeftAlone{Service: service, Exclusion: *group.exclusion})
		case view.Topology.IsKubeVips(service):
			view.Unmanaged = append(view.Unmanaged, service)
		}
	}
	if view.Group != nil {
		view.Topology = view.Group.topology
	} else if all := view.All(); len(all) > 0 {
		view.Topology = view.Topology.For(all[0])
	}
	view.Leader = s.leader(view.Topology)
	if view.Group == nil {
		return view, true
	}
	view.Addresses, view.ByAgent = view.Group.addresses, agentHolder(view.Group.assignment) != "" && s.productRuns()
	view.stored = view.Group.assignment
	if view.Leads() || view.ByAgent {
		view.Assignment, view.Reports = view.Group.assignment, s.agents.about(view.Topology, view.Group.assignment)
	}
	if view.ByAgent && s.ownState == nil {
		view.UnrecordedHolder = view.TakenOverBy(func(string) bool { return false })
	}
	for i := 0; view.Leads() && i < len(view.Group.Members); i++ {
		if other := s.Lease(view.Group.Members[i].Lease); other != nil && view.Group.Members[i].Lease != key {
			view.OtherLeases = append(view.OtherLeases, other)
		}
	}
	if view.Group.Lead.Policy.Spread != "" {
		planned := s.spreadGroup(view.Topology, view.Group, wait)
		if planned == nil {
			return View{}, false
		}
		// A plan may be older than the VIPAssignment, and must not undo what that says.
		if planned.Succeeds != view.Group.Succeeds || planned.ManualMove != view.Group.ManualMove {
			planned = new(*planned)
			planned.Succeeds, planned.ManualMove = view.Group.Succeeds, view.Group.ManualMove
		}
		view.Group = planned
	}
	return view, true
}

// SharesLease reports whether a Service of another namespace depends on a managed View's Lease. A hard rule must not
// keep that Lease from every node.
func (v View) SharesLease() bool {
	return slices.ContainsFunc(v.All(), func(user *Service) bool {
		return user.Namespace != v.Services[0].Namespace && v.Topology.mayUse(user, v.Key)
	})
}

// History returns that of a managed View's VIP, without that of earlier Services on its address.
func (v View) History() v1alpha1.History {
	if v.stored == nil || v.Group.Succeeds {
		return v1alpha1.History{}
	}
	return v.stored.Status.History
}

// AssignmentNames returns those of all stored VIPAssignments, sorted.
func (s *Snapshot) AssignmentNames() []string {
	return slices.Sorted(slices.Values(s.assignments.ListKeys()))
}

// ViewOfAssignment is TryView for the Lease that calls for a VIPAssignment of this name. The View is zero if none does.
func (s *Snapshot) ViewOfAssignment(name string) (view View, ok bool) {
	t := s.Topology()
	if owner := s.owner(t, name); owner != nil {
		if lead := s.groupOf(t, owner).Lead; lead != nil {
			view, ok = s.TryView(lead.Lease)
			if !ok || view.AssignmentName() == name {
				return view, ok
			}
		}
	}
	return View{}, true
}
