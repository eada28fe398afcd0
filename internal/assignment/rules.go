package assignment

import (
	"net/netip"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// allowedNodes returns what a View's hard rules come to. A new rule waits until the VIP has reached a node that it
// allows, if there is one to go to: else its fence would cut a working VIP off before the move.
func allowedNodes(view snapshot.View, l Location) *v1alpha1.NodeSet {
	decision := view.Group.Decision
	canMove := decision.Target != "" && (!view.HasGlobalElection() || view.WhyNoAgent(decision.Target) == "")
	isOnItsWay := canMove && (l.Holder == "" || decision.BrokenRule(l.Holder) != nil)
	allowed, forbidden := view.Topology.Nodes.Split(view.Group.Rules)
	switch {
	case len(view.Group.Rules) == 0, isOnItsWay && (view.Assignment == nil || view.Assignment.Spec.AllowedNodes == nil):
		return nil
	case isOnItsWay:
		// No fence is added yet, but one on a node that has become allowed must go, or the VIP would never arrive.
		isFenced := view.Assignment.Spec.AllowedNodes.Excludes
		allowed = append(allowed, slices.DeleteFunc(slices.Clone(forbidden), isFenced)...)
		forbidden = slices.DeleteFunc(forbidden, func(node string) bool { return !isFenced(node) })
		slices.Sort(allowed)
	}
	return nodeSet(allowed, forbidden)
}

func nodeSet(allowed, forbidden []string) *v1alpha1.NodeSet {
	// A node that joins is then fenced until the balancer has seen it, so a short list of allowed ones is best.
	if len(allowed) <= max(len(forbidden), mostListedByChoice) {
		return &v1alpha1.NodeSet{Nodes: allowed}
	}
	return &v1alpha1.NodeSet{AllBut: true, Nodes: forbidden}
}

const mostListedByChoice = 16

// Restrict is Reserve for a Service that is left alone, but for the hard rules.
func Restrict(stored *v1alpha1.VIPAssignment, address netip.Addr, owner *snapshot.Service, topology *snapshot.Topology,
) *v1alpha1.VIPAssignment {
	a := Reserve(stored, address, owner)
	a.Spec.AllowedNodes = nodeSet(topology.Nodes.Split(owner.Policy.Rules))
	a.Status.Message = "The address is left to kube-vip, and only fenced where a hard rule forbids it. " +
		"The Service's Events say why."
	return a
}
