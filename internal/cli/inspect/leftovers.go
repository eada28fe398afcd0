package inspect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Leftover is the address of a Service that is no longer a LoadBalancer. kube-vip does not notice that change.
type Leftover struct {
	Service *snapshot.Service
	Node    string
	// Fenced is set if the agent keeps the node silent about it.
	Fenced bool
	// Problem is a phrase whose subject is the VIP.
	Problem, Cure string
}

// Leftovers lists them in no order.
func (l *Live) Leftovers() (leftovers []Leftover) {
	for _, key := range l.ServiceKeys() {
		if leftover, found := leftoverOf(l.Snapshot, l.Service(key)); found {
			leftovers = append(leftovers, leftover)
		}
	}
	return leftovers
}

func leftoverOf(cluster *snapshot.Snapshot, service *snapshot.Service) (left Leftover, found bool) {
	isLoadBalancer := func(s *snapshot.Service) bool { return s.Spec.Type == corev1.ServiceTypeLoadBalancer }
	if service == nil || isLoadBalancer(service) || slices.ContainsFunc(cluster.Users(service.Lease), isLoadBalancer) {
		return left, false
	}
	view := cluster.View(service.Lease)
	at, topology := Locate(view), view.Topology
	left = Leftover{Service: service, Node: at.Holder}
	switch host := topology.NodeOf(service.VIPHost()); {
	case at.ByLease && !at.Unsure && at.Holder != "":
		left.Fenced = topology.Fences(at.Holder) && isVacated(cluster, service)
		left.Problem = "is still on " + at.Holder + ", whose kube-vip renews its Lease"
	// Nothing shows whether the leader has restarted since.
	case host != "" && view.Leader != nil && view.Leader.Node(topology) == host &&
		(topology.Agent(host) == nil || !service.OptedIn()):
		left.Node = host
		left.Problem = fmt.Sprintf("may still be on kube-vip's leader %s (if that has restarted since, remove %s)",
			host, kubevip.VIPHostKey)
	default:
		return left, false
	}
	left.Problem += ", although the Service is no longer a LoadBalancer"
	if left.Fenced {
		left.Problem = "is fenced, so nobody answers for it: it " + left.Problem
	}
	// Its class went with its type, so any kube-vip on the node may be the one.
	pod := cmp.Or(topology.Fleet.On(left.Node), cluster.Topology().Fleet.On(left.Node))
	// Every kube-vip stays in the Service's election, so the next one would take the address up.
	switch {
	case !at.ByLease:
		left.Cure = "To remove it, " + pod.HowToRestart()
	case pod.DaemonSet != "":
		left.Cure = fmt.Sprintf("To remove it, run: kubectl -n %s rollout restart daemonset/%s", pod.Pod.Namespace,
			pod.DaemonSet)
	default:
		left.Cure = "To remove it, restart kube-vip on every node. For this one, " + pod.HowToRestart()
	}
	return left, true
}

func isVacated(cluster *snapshot.Snapshot, service *snapshot.Service) bool {
	// The address itself may have gone with the Service's type.
	wasAgents := service.OptedIn() && kubevip.WhyOnlyKubeVipAnnounces(service.Service) == ""
	return len(service.Addresses) == 0 && wasAgents || slices.ContainsFunc(service.Addresses, func(text string) bool {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return false
		}
		a := cluster.Assignment(v1alpha1.AssignmentName(address))
		return a != nil && a.Spec.AnnouncedBy == v1alpha1.Agent && len(a.Spec.Services) == 0
	})
}
