package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// checkSharedAddresses passes over those that the agents, or one election for all, keep on one node, and over routes.
func (e *examination) checkSharedAddresses() {
	users := map[string][]*snapshot.Service{}
	for _, view := range e.views {
		fleet := view.Topology.Fleet
		if view.ByAgent || fleet.Only(kubevip.Global) || fleet.Like("").Mode.IsRouted() {
			continue
		}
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
		slices.SortFunc(services, func(a, b *snapshot.Service) int {
			return strings.Compare(a.Key.String(), b.Key.String())
		})
		cure := e.sharingCure(address, services)
		for _, service := range services {
			e.warn("SharedAddress", nameOf(service.Key),
				fmt.Sprintf("they share %s but have separate Leases, so it can end up on two nodes", address), cure)
		}
	}
}

func (e *examination) sharingCure(address string, services []*snapshot.Service) string {
	ip, _ := netip.ParseAddr(address) // among Services on a host name, the oldest comes first
	first := e.FirstClaimant(ip, services)
	pod := e.topology.For(first).Fleet.Like("")
	annotate := "run: kubectl -n " + first.Namespace + " annotate service"
	switch {
	case e.topology.HasAgents() && pod.WhyOnlyItAnnounces() == "" && !slices.ContainsFunc(services,
		func(s *snapshot.Service) bool { return s.Namespace == first.Namespace && s.OptedIn() }):
		return fmt.Sprintf("the agents keep it on one node once the oldest Service has a priority; %s %s '%s=*'",
			annotate, first.Name, placement.PriorityKey)
	case slices.ContainsFunc(services, func(s *snapshot.Service) bool { return s.Namespace != first.Namespace }):
		return "have the agents announce it (the chart's agent.enabled), or give each namespace an address of its own"
	case slices.ContainsFunc(services, func(s *snapshot.Service) bool { return s.Local }) || !pod.TakesLeaseNames():
		return "have the agents announce it (the chart's agent.enabled), or merge the Services into one"
	}
	for _, service := range services {
		annotate += " " + service.Name
	}
	cure := fmt.Sprintf("have the agents announce it (the chart's agent.enabled). Or give the Services one Lease, and "+
		"then restart kube-vip on every node, since it keeps the address until then; %s --overwrite %s=shared-%s",
		annotate, kubevip.LeaseNameKey, first.Name)
	if pod.DaemonSet != "" {
		cure += fmt.Sprintf(" && kubectl -n %s rollout restart daemonset/%s", pod.Pod.Namespace, pod.DaemonSet)
	}
	return cure
}
