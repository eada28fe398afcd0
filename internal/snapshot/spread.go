package snapshot

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// spread is one spread group, whose VIPs are decided together.
type spread struct {
	changes  atomic.Int64
	planning sync.Mutex
	plan     atomic.Pointer[plan]
	// targets has the node that the last plan gave each Service's VIP. It outlasts a plan that is dropped, so that
	// the next one goes on with the moves that are under way. Only the holder of planning uses it.
	targets map[Key]string
}

// plan is one run of placement for a spread group. It is immutable.
type plan struct {
	// groups is keyed by Service.
	groups   map[Key]*Group
	changes  int64
	topology *Topology
	until    time.Time
}

func (s *Snapshot) spreadOf(service *Service) *spread {
	for _, name := range service.spreads() {
		known, _ := s.spreads.Load(name)
		return watch.As[spread](known)
	}
	return nil
}

// target returns where a plan that still stands puts a Service's VIP, or "".
func (sp *spread) target(service Key) string {
	if p := sp.plan.Load(); p != nil && p.changes == sp.changes.Load() && p.groups[service] != nil {
		return p.groups[service].Decision.Target
	}
	return ""
}

// membersChanged has a spread group planned again even if a Service has left it, and drops it with its last Service.
func (s *Snapshot) membersChanged(name string) {
	if _, planned := s.spreads.Load(name); !planned {
		return
	}
	members := s.services.Find(bySpread, name)
	if len(members) == 0 {
		s.spreads.Delete(name)
	}
	call(func(member *Service) { s.announce(member.Lease) }, members...)
}

// dropOldPlans lets go of all but the last few Topologies, since each plan keeps its own alive.
func (s *Snapshot) dropOldPlans(t *Topology) {
	const kept = 8
	for _, known := range s.spreads.Range {
		if p := known.(*spread).plan.Load(); p != nil && p.topology.generation+kept < t.generation {
			known.(*spread).plan.CompareAndSwap(p, nil)
		}
	}
}

// spreadGroup returns a group with its Decision, or nil if another caller is planning and wait is not set.
func (s *Snapshot) spreadGroup(t *Topology, group *Group, wait bool) *Group {
	name := group.Lead.spreads()[0]
	known, _ := s.spreads.LoadOrStore(name, &spread{})
	sp := known.(*spread)
	changes := sp.changes.Load()
	planned := func() *Group {
		p := sp.plan.Load()
		if p == nil || p.changes < changes || s.passed(p.until) ||
			p.topology.rankChanges < t.rankChanges || p.topology.State != t.State {
			return nil
		}
		decided := p.groups[group.Lead.Key]
		if decided == nil || isOvertaken(decided, group) {
			return nil
		}
		return decided
	}
	if decided := planned(); decided != nil {
		return decided
	}
	if wait {
		sp.planning.Lock()
	} else if !sp.planning.TryLock() {
		return nil
	}
	defer sp.planning.Unlock()
	if decided := planned(); decided != nil {
		return decided
	}
	before := cmp.Or(sp.plan.Load(), &plan{})
	p := s.makePlan(sp.changes.Load(), group, sp.targets)
	sp.plan.Store(p)
	sp.targets = make(map[Key]string, len(p.groups))
	for key, now := range p.groups {
		sp.targets[key] = now.Decision.Target
		if was := before.groups[key]; key == now.Lead.Key && (was == nil || !was.Decision.PlacesLike(now.Decision)) {
			call(func(member *Service) { s.announce(member.Lease) }, now.Members...)
		}
	}
	if len(s.services.Find(bySpread, name)) == 0 {
		s.spreads.Delete(name)
	}
	return p.groups[group.Lead.Key]
}

// isOvertaken reports whether a group's VIPAssignment has changed in a way that its plan did not foresee.
func isOvertaken(planned, present *Group) bool {
	before, holder := agentHolder(planned.assignment), agentHolder(present.assignment)
	// A shared address is pinned to its node only until the agents take it up.
	pinHasChanged := planned.Pinned != present.Pinned
	// A plan that was made during a takeover may not know of it, and would send the VIP on.
	wasTakenOver := holder != "" && holder != before && holder != planned.Decision.Target
	return pinHasChanged || wasTakenOver
}

// makePlan includes the group that is asked about, although that may have left the spread group since.
func (s *Snapshot) makePlan(changes int64, asked *Group, lastTargets map[Key]string) *plan {
	t := s.Topology()
	p := &plan{groups: map[Key]*Group{}, changes: changes, topology: t}
	// Fleets have nodes of their own, so each is evened out by itself.
	byFleet := map[*kubevip.Fleet][]Group{}
	add := func(group *Group) {
		fleet := t.Fleet.For(group.Lead.Service)
		byFleet[fleet], p.until = append(byFleet[fleet], *group), earlier(p.until, group.Until)
	}
	included := false
	for _, service := range s.services.Find(bySpread, asked.Lead.spreads()[0]) {
		if group := s.groupOf(t, service); group.Lead == service {
			add(group)
			included = included || service.Key == asked.Lead.Key
		}
	}
	if !included {
		add(asked)
	}
	for fleet, groups := range byFleet {
		vips := make([]placement.VIP, len(groups))
		for i := range groups {
			vips[i] = groups[i].vip
			vips[i].Planned = lastTargets[groups[i].Lead.Key]
		}
		for i, decision := range placement.DecideSpread(t.of(fleet).Nodes, vips, t.State.Settings.Options) {
			groups[i].Decision = decision
			for _, member := range groups[i].Members {
				p.groups[member.Key] = &groups[i]
			}
		}
	}
	return p
}
