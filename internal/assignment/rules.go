package assignment

import (
	"net/netip"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// allowedNodes returns what a View's hard rules come to. A new rule waits until the VIP has reached a node that it
// allows, if there is one to go to: else its fence would cut a working VIP off before the move.
func allowedNodes(view snapshot.View, l Location) *v1alpha1.NodeSet {
	decision := view.Group.Decision
	isOnItsWay := decision.Target != "" && (l.Holder == "" || decision.BrokenRule(l.Holder) != nil)
	switch {
	case len(view.Group.Rules) == 0:
		return nil
	case isOnItsWay && view.Assignment == nil:
		return nil
	case isOnItsWay:
		return view.Assignment.Spec.AllowedNodes
	}
	return nodeSet(view.Topology, view.Group.Rules)
}

func nodeSet(topology *snapshot.Topology, rules []placement.Rule) *v1alpha1.NodeSet {
	switch allowed, forbidden := topology.Nodes.Split(rules); {
	case len(rules) == 0:
		return nil
	// A node that joins is then fenced until the balancer has seen it, so a short list of allowed ones is best.
	case len(allowed) <= max(len(forbidden), mostListedByChoice):
		return &v1alpha1.NodeSet{Nodes: allowed}
	default:
		return &v1alpha1.NodeSet{AllBut: true, Nodes: forbidden}
	}
}

const mostListedByChoice = 16

// Restrict is Reserve for a Service that is left alone, but for the hard rules.
func Restrict(stored *v1alpha1.VIPAssignment, address netip.Addr, owner *snapshot.Service, topology *snapshot.Topology,
) *v1alpha1.VIPAssignment {
	a := Reserve(stored, address, owner)
	a.Spec.AllowedNodes = nodeSet(topology, owner.Policy.Rules)
	a.Status.Message = "The address is left to kube-vip, and only fenced where a hard rule forbids it. " +
		"The Service's Events say why."
	return a
}
