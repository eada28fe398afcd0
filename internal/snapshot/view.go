package snapshot

import (
	"fmt"
	"hash/crc64"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// View is everything that bears on one Lease. It is immutable.
type View struct {
	Key      Key
	Topology *Topology
	// Lease is nil if it does not exist.
	Lease *Lease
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
}

// LeftAlone is a Service with its Exclusion.
type LeftAlone struct {
	Service *Service
	Exclusion
}

// View returns what is known and decided about a Lease. It runs placement only if an input has changed.
func (c *Cluster) View(lease Key) View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.view(lease)
}

// Views returns the View of every Lease that a Service names, in no order.
func (c *Cluster) Views() []View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.views()
}

// ViewsIf returns what Views would if the nodes were as suppose leaves them.
func (c *Cluster) ViewsIf(suppose func(*placement.Node)) []View {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes, changed := c.nodes, c.changed
	c.nodes, c.changed = make(map[string]node, len(nodes)), func(Key) {}
	for name, node := range nodes {
		suppose(&node.Node)
		c.nodes[name] = node
	}
	c.outdateTopology()
	views := c.views()
	c.nodes, c.changed = nodes, changed
	c.outdateTopology()
	return views
}

func (c *Cluster) views() []View {
	views := make([]View, 0, len(c.byLease))
	for lease := range c.byLease {
		views = append(views, c.view(lease))
	}
	return views
}

func (c *Cluster) view(lease Key) View {
	view := View{Key: lease, Topology: c.currentTopology(), Lease: c.leases[lease], Named: len(c.byLease[lease]) > 0}
	for _, service := range c.sorted(c.byLease[lease]) {
		switch p := c.planFor(service); {
		case p.groups[lease] != nil:
			view.Group = p.groups[lease]
			view.Services = append(view.Services, service)
		case p.exclusion != nil && service.OptedIn():
			view.LeftAlone = append(view.LeftAlone, LeftAlone{Service: service, Exclusion: *p.exclusion})
		case c.notKubeVips(service) == nil:
			view.Unmanaged = append(view.Unmanaged, service)
		}
	}
	return view
}

// Server returns the node that has the VIP by all appearances, or "".
func (v View) Server(now time.Time) string {
	if v.Lease == nil {
		return ""
	}
	node := v.Lease.Node(v.Topology)
	timings, silence := v.Topology.Timings(node, v.Lease.Seen), now.Sub(v.Lease.Since)
	switch {
	case v.Lease.Phase == Held && silence < timings.PickupWindow():
		return node
	case v.Lease.Phase == Placeholder && silence < timings.Linger():
		return v.Lease.Record.Move.From
	}
	return ""
}

// SettledOn returns the record of a managed VIP that is rightly on node.
func (v View) SettledOn(node string) record.Settled {
	policy := v.Group.Lead.Policy
	digest := crc64.Checksum([]byte(policy.Priority.String()+";"+policy.Spread), crc64.MakeTable(crc64.ISO))
	return record.Settled{Node: node, Policy: fmt.Sprintf("%016x", digest)}
}

// IsFailback tells the return to a node that recovered from a move that someone asked for, or one that corrects
// the chance result of an election.
func (v View) IsFailback(holder string) bool {
	settled, decision := v.Lease.Record.Settled, v.Group.Decision
	if decision.Of(holder).Unwanted || settled.Policy != v.SettledOn(holder).Policy {
		return false
	}
	return settled.Node == holder || settled.Node == decision.Target
}

// WouldLeaveNoStandby reports whether a handover would use up the last kube-vip that could take over from target.
func (v View) WouldLeaveNoStandby(holder, target string) bool {
	return v.Topology.Fleet.On(holder).NeverCompetesAgain() && !slices.ContainsFunc(v.Group.Decision.Ranking, func(other placement.Verdict) bool {
		return other.Able && other.Node != holder && other.Node != target
	})
}
