package assignment

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// mostFailing is how many nodes that do not serve stay in a VIP's check, so that their recovery is seen.
const mostFailing = 4

// ServiceCheck returns how the agents are to check a VIP that they announce on holder, or nil if they cannot.
func ServiceCheck(view snapshot.View, holder string) *v1alpha1.ServiceCheck {
	return serviceCheck(view, holder, backups(view, holder))
}

func serviceCheck(view snapshot.View, holder string, backups []string) *v1alpha1.ServiceCheck {
	checked, decision := view.Group.Checked, view.Group.Decision
	subnet := ownAddress(view, holder)
	if checked.Port == 0 || !subnet.IsValid() {
		return nil
	}
	var failing []string
	for _, node := range slices.Sorted(maps.Keys(view.Topology.State.FailedChecks)) {
		if len(failing) < mostFailing && decision.Of(node).Reason == placement.NotServing {
			failing = append(failing, node)
		}
	}
	canTakePart := func(node string) bool {
		own := ownAddress(view, node).Addr()
		return subnet.Contains(own) && checked.Admits(own) && view.Topology.Agent(node) != nil && view.IsAlive(node)
	}
	check := &v1alpha1.ServiceCheck{Port: checked.Port}
	for _, node := range slices.Concat([]string{holder}, backups, []string{decision.Target}, failing) {
		if canTakePart(node) && checked.ShouldServe(node) && !check.Lists(node) {
			check.Nodes = append(check.Nodes, checkingNode(view, node))
		}
	}
	if len(check.Nodes) == 0 {
		return nil
	}
	for node := range probers(view, backups) {
		failed, _ := view.Group.FailedCheck(node)
		if node != holder && canTakePart(node) && failed.Reason != placement.NetworkUnreachable {
			check.Prober = checkingNode(view, node)
			return check
		}
	}
	return nil
}

// probers yields the backups, and then every node, since a VIP with one pod has no backup.
func probers(view snapshot.View, backups []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, node := range backups {
			if !yield(node) {
				return
			}
		}
		for node := range view.Topology.Nodes.All() {
			if !yield(node.Name) {
				return
			}
		}
	}
}

func checkingNode(view snapshot.View, node string) v1alpha1.CheckingNode {
	link, _ := view.Link(node)
	return v1alpha1.CheckingNode{Node: node, Interface: link.Name, MAC: link.MAC}
}

// ownAddress returns a node's address on the VIP's interface, in the family of the first address, or the zero Prefix.
func ownAddress(view snapshot.View, node string) netip.Prefix {
	link, _ := view.Link(node)
	for _, own := range link.Addresses {
		if link.Up && len(view.Addresses) > 0 && own.Addr().Is4() == view.Addresses[0].Is4() {
			return own
		}
	}
	return netip.Prefix{}
}
