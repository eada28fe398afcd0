package doctor

import (
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/drain"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

func nameOf(service *snapshot.Service) string { return "Service " + service.Key.String() }

func (e *examination) checkServices() {
	for _, view := range e.views {
		for _, left := range view.LeftAlone {
			e.warn(string(left.Reason), nameOf(left.Service), "not placed: "+left.Detail,
				"correct that, or remove "+placement.PriorityKey)
		}
		if view.Group != nil {
			e.checkPriority(view.Group)
		}
	}
	for _, vip := range e.Status(inspect.Scope{}).Services {
		if vip.State == move.Unheld || vip.State == move.NoLease {
			e.fault(string(vip.State), fmt.Sprintf("Service %s/%s", vip.Namespace, vip.Service), vip.Notes[len(vip.Notes)-1],
				"run the command explain on the Service to see what each node lacks")
		}
	}
}

func (e *examination) checkPriority(group *snapshot.Group) {
	for _, note := range e.topology.Nodes.WhyUnmatched(group.Lead.Policy.Priority) {
		e.warn("UnknownNode", nameOf(group.Lead), note, "correct "+placement.PriorityKey)
	}
	for _, entry := range group.Lead.Policy.Priority {
		node := e.topology.Nodes.Resolve(entry.Node)
		if node != "" && group.Decision.Of(node).Reason == placement.KubeVipAbsent {
			e.warn("KubeVipAbsent", nameOf(group.Lead),
				fmt.Sprintf("%s lists %s, where no kube-vip runs", placement.PriorityKey, node),
				"run kube-vip there (see its DaemonSet's affinity and tolerations), or take the node off the list")
		}
		if named := group.Lead.Interface; node != "" && named != "" && group.Decision.Of(node).Reason == placement.LinkDown {
			e.fault("LinkDown", nameOf(group.Lead),
				fmt.Sprintf("%s lists %s, where %s is down or missing", placement.PriorityKey, node, named), lookAtLinks)
		}
	}
}

func (e *examination) checkSharedAddresses() {
	users := map[string][]*snapshot.Service{}
	for _, view := range e.views {
		for _, service := range slices.Concat(view.Services, view.Unmanaged) {
			for _, address := range service.Addresses {
				users[address] = append(users[address], service)
			}
		}
	}
	for address, services := range users {
		if !slices.ContainsFunc(services, func(other *snapshot.Service) bool { return other.Lease != services[0].Lease }) {
			continue
		}
		for _, service := range services {
			e.warn("SharedAddress", nameOf(service),
				fmt.Sprintf("they share %s but have separate Leases, so it can end up on two nodes", address),
				fmt.Sprintf("merge them into one Service, or give them one %s (kube-vip v1.0.1 or later, policy Cluster)",
					kubevip.LeaseNameKey))
		}
	}
}

func (e *examination) checkMarks() {
	for node := range e.topology.Nodes.All() {
		if node.EvacuatedBy == drain.Mark && !node.Cordoned {
			e.warn("StillEvacuating", "Node "+node.Name,
				"the node was drained and then uncordoned by kubectl, which leaves the mark that keeps VIPs away",
				"run this program's command uncordon on it")
		}
	}
}
