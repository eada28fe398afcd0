package snapshot

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file reads the results of the agents' network check and service check, and the balancer's findings from them.

// AgentReport returns the latest report of a node's agent, which must not be changed. It is empty if there is none.
func (s *Snapshot) AgentReport(node string) *record.Report {
	s.agents.mu.RLock()
	defer s.agents.mu.RUnlock()
	return cmp.Or(s.agents.byNode[node], &record.Report{})
}

// ChecksBy returns the results that a node's agent reports. There are none from one that is lost.
func (v View) ChecksBy(node string) record.Checks {
	if v.Topology.Agent(node) == nil {
		return record.Checks{}
	}
	return v.source.AgentReport(node).Checks
}

// NetworkCheck returns a node's own result for the network of a managed View's VIP, or the zero NetworkCheck.
func (v View) NetworkCheck(node string) record.NetworkCheck {
	for _, check := range v.ChecksBy(node).Networks {
		if v.Group.uses(node, check.Network) {
			return check
		}
	}
	return record.NetworkCheck{}
}

// Outcome returns what the service check has found for a managed View's VIP on its holder, or "".
func (v View) Outcome(holder string) record.VIPOutcome {
	if v.stored == nil || v.stored.Spec.ServiceCheck == nil {
		return ""
	}
	return v.ChecksBy(v.stored.Spec.ServiceCheck.Prober.Node).OutcomeOf(v.stored.Name, holder)
}

// ConflictingHost returns the MAC address of a host that has the address of a managed View, and is no node, or "".
func (v View) ConflictingHost() string {
	for _, node := range slices.Sorted(maps.Keys(v.Reports)) {
		if mac := v.Reports[node].Conflict; mac != "" && v.Topology.NodeWithMAC(mac) == "" {
			return mac
		}
	}
	return ""
}

// FailedCheck returns the check that a node fails, if that bears on the group's VIP.
func (g *Group) FailedCheck(node string) (failed record.FailedCheck, found bool) {
	for _, failed := range g.topology.State.FailedChecks[node] {
		bearsOnNamespace := failed.Namespace == "" || failed.Namespace == g.Lead.Namespace
		if failed.Reason == placement.NotServing && bearsOnNamespace || g.uses(node, failed.Network) {
			return failed, true
		}
	}
	return failed, false
}

// uses reports whether clients reach the group's VIP by way of one of a node's networks.
func (g *Group) uses(node string, network record.Network) bool {
	link, _ := g.topology.link(node, g.Lead.Interface)
	isOfFamily := func(address netip.Addr) bool { return address.Is4() == network.Subnet.Addr().Is4() }
	return link.Name == network.Interface && slices.ContainsFunc(g.addresses, isOfFamily) &&
		!g.topology.Fleet.Like(node).Mode.IsRouted()
}

// failedChecks is placement's input.
func (g *Group) failedChecks() (reasons map[string]placement.Reason) {
	for node := range g.topology.State.FailedChecks {
		if failed, found := g.FailedCheck(node); found {
			if reasons == nil {
				reasons = map[string]placement.Reason{}
			}
			reasons[node] = failed.Reason
		}
	}
	return reasons
}

// checksChanged tells of the results that bear on a node, and of those that bear on whether a VIP is served.
func (s *Snapshot) checksChanged(before, after record.Checks) {
	if !slices.Equal(before.Networks, after.Networks) || !slices.Equal(before.Nodes, after.Nodes) {
		s.announce(s.StateKey())
	}
	if !failingNetworks(before).Equal(failingNetworks(after)) {
		s.announceAll()
	}
	for changed := range failingVIPs(before).SymmetricDifference(failingVIPs(after)) {
		s.announceAssignment(changed.name)
	}
}

func failingNetworks(checks record.Checks) sets.Set[record.Network] {
	failing := sets.New[record.Network]()
	for _, check := range checks.Networks {
		if check.HasLostGateway() {
			failing.Insert(check.Network)
		}
	}
	return failing
}

type vipOutcome struct {
	name, holder string
	outcome      record.VIPOutcome
}

func failingVIPs(checks record.Checks) sets.Set[vipOutcome] {
	failing := sets.New[vipOutcome]()
	for _, check := range checks.VIPs {
		for i := 0; check.Outcome != record.Accepted && i < len(check.Names); i++ {
			failing.Insert(vipOutcome{check.Names[i], check.Holder, check.Outcome})
		}
	}
	return failing
}
