package snapshot

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Group is one VIP and its placement: a Service, or the Services that share an address or a Lease. It is immutable.
type Group struct {
	// Lead is the oldest Service with a priority. Its policy governs the group.
	Lead     *Service
	Members  []*Service
	Decision placement.Decision
	// Unmatched describes the entries of the priority that stand for no node.
	Unmatched []string
	// HasEndpoints is set if any member has a ready endpoint.
	HasEndpoints bool
	// Until is when a bench runs out and the decision may change, or zero.
	Until time.Time
}

// Shared reports whether the group has more than one Service.
func (g *Group) Shared() bool { return len(g.Members) > 1 }

// plan is the result of one placement run: for one group, or for all groups of a spread group.
type plan struct {
	services  []*Service
	spread    Key
	groups    map[Key]*Group // by Lease
	exclusion *Exclusion
	until     time.Time
}

func (c *Cluster) planFor(service *Service) *plan {
	if p := c.planOfService[service.Key]; p != nil && (p.until.IsZero() || c.clock.Now().Before(p.until)) {
		return p
	}
	p := c.makePlan(service)
	c.discard(c.planOfSpread[p.spread])
	for _, member := range p.services {
		c.discard(c.planOfService[member.Key])
	}
	for _, member := range p.services {
		c.planOfService[member.Key] = p
	}
	if p.spread.Name != "" {
		c.planOfSpread[p.spread] = p
	}
	return p
}

func (c *Cluster) discard(p *plan) {
	if p == nil {
		return
	}
	delete(c.planOfSpread, p.spread)
	for _, service := range p.services {
		delete(c.planOfService, service.Key)
		c.changed(service.Lease)
	}
}

// groupOf returns a Service's group, still undecided. The group has no Lead if it is not to be placed.
func (c *Cluster) groupOf(service *Service) (*Group, *Exclusion) {
	if exclusion := c.notKubeVips(service); exclusion != nil {
		return &Group{Members: []*Service{service}}, exclusion
	}
	group := &Group{Members: c.sharers(service)}
	exclusion := c.untouchable(group.Members)
	if lead := slices.IndexFunc(group.Members, (*Service).OptedIn); lead >= 0 && exclusion == nil {
		group.Lead = group.Members[lead]
	}
	return group, exclusion
}

func (c *Cluster) makePlan(service *Service) *plan {
	first, exclusion := c.groupOf(service)
	if first.Lead == nil {
		return &plan{services: first.Members, exclusion: exclusion}
	}
	p := &plan{groups: map[Key]*Group{}}
	groups := []*Group{first}
	if first.Lead.Policy.Spread != "" {
		p.spread = first.Lead.spreadKey()
		for key := range c.bySpread[p.spread] {
			if other, _ := c.groupOf(c.services[key]); key != first.Lead.Key && other.Lead == c.services[key] {
				groups = append(groups, other)
			}
		}
	}

	topology := c.currentTopology()
	vips := make([]placement.VIP, len(groups))
	for i, group := range groups {
		vips[i] = c.vipOf(group)
		p.until = earlier(p.until, group.Until)
	}
	for i, decision := range placement.DecideSpread(topology.Nodes, vips, topology.State.Settings.Options) {
		group := groups[i]
		group.Decision, group.Unmatched = decision, topology.Nodes.Unmatched(group.Lead.Policy.Priority)
		p.services = append(p.services, group.Members...)
		for _, member := range group.Members {
			p.groups[member.Lease] = group
		}
	}
	return p
}

// vipOf returns placement's input for a group, and notes on the group what it finds along the way.
func (c *Cluster) vipOf(group *Group) placement.VIP {
	topology, now := c.currentTopology(), c.clock.Now()
	vip := placement.VIP{Name: group.Lead.Key.String(), Priority: group.Lead.Policy.Priority, Shared: group.Shared()}
	vip.KubeVipOn = c.kubeVipsWithoutPod(group.Lead.Key.Namespace)
	var lastHolders []string
	for _, member := range group.Members {
		ready, marked := c.readyNodes(member.Key)
		group.HasEndpoints = group.HasEndpoints || ready.Len() > 0
		switch {
		case member.unborn():
		case member.Local:
			vip.Required = append(vip.Required, ready)
		case marked.Len() > 0:
			vip.Marked = append(vip.Marked, marked)
		}

		lease := c.leases[member.Lease]
		switch {
		case lease == nil || lease.Phase == Released && lease.LastHolder == "":
			lastHolders = append(lastHolders, topology.NodeOf(member.VIPHost()))
		case lease.Phase == Released:
			lastHolders = append(lastHolders, c.standsOn(lease))
		default:
			vip.Holders = append(vip.Holders, c.standsOn(lease))
		}
		if lease == nil {
			continue
		}
		for node, bench := range lease.Record.Bench {
			if end := lease.benchEnds[node]; bench.Incarnation == topology.Fleet.On(node).Incarnation && (end.IsZero() || now.Before(end)) {
				if vip.Benched == nil {
					vip.Benched = map[string]placement.Reason{}
				}
				vip.Benched[node], group.Until = bench.Reason, earlier(group.Until, end)
			}
		}
	}
	vip.Holders = append(vip.Holders, lastHolders...)
	return vip
}

// earlier takes the zero time to mean "never".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
