package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

func (e *examination) checkElections() {
	for _, view := range e.fleets() {
		e.checkMixedElection(view)
	}
	unplaced := map[*kubevip.Fleet][]inspect.VIP{}
	for _, vip := range e.vips {
		if view := vip.View; vip.Managed && view.HasGlobalElection() &&
			(vip.State == move.ElectionOff || !view.Topology.HasAgents()) {
			unplaced[view.Topology.Fleet] = append(unplaced[view.Topology.Fleet], vip)
		}
	}
	for fleet, vips := range unplaced {
		cure := move.ElectionCure(fleet)
		if e.warnOfForcedElections(fleet) {
			cure = "See ForcedElection first. " + cure
		}
		for _, vip := range vips {
			e.fault("ElectionOff", nameOf(vip.Key()), "kube-vip runs without per-Service election and no agent can announce "+
				"the VIP, so it stays on kube-vip's leader: "+inspect.WhyKubeVip(vip.View, cmp.Or(vip.Holder, "any node")), cure)
		}
	}
}

// warnOfForcedElections reports whether turning svc_election on would cost any Service its VIP.
func (e *examination) warnOfForcedElections(fleet *kubevip.Fleet) (found bool) {
	pods := sets.New[snapshot.Key]()
	for _, pod := range fleet.Pods() {
		pods.Insert(pod.Pod)
	}
	for _, view := range e.views {
		for _, service := range slices.Concat(view.Services, view.Unmanaged) {
			if service.Annotations[kubevip.ForceElectionKey] == "true" && pods.Has(view.Topology.Fleet.Like("").Pod) {
				found = true
				e.warnToRemove(kubevip.ForceElectionKey, "ForcedElection", service.Key,
					"with svc_election=true, kube-vip would stop serving a Service that has "+kubevip.ForceElectionKey,
					"just before you turn svc_election on, remove the annotation")
			}
		}
	}
	return found
}

// checkMixedElection takes the setting of the pod that started last for the one that is wanted.
func (e *examination) checkMixedElection(view snapshot.View) {
	pods := slices.DeleteFunc(view.Topology.Fleet.Pods(), func(pod kubevip.Instance) bool {
		return !pod.Running || pod.Election != kubevip.Global && pod.Election != kubevip.PerService
	})
	if len(pods) == 0 {
		return
	}
	newest := slices.MaxFunc(pods, func(a, b kubevip.Instance) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Election, b.Election))
	})
	var outdated, last []kubevip.Instance
	for _, pod := range pods {
		switch {
		case pod.Election == newest.Election:
		case view.Leader != nil && view.Leader.Node(view.Topology) == pod.Node:
			last = append(last, pod)
		default:
			outdated = append(outdated, pod)
		}
	}
	outdated = append(outdated, last...)
	var nodes []string
	for _, pod := range outdated {
		nodes = append(nodes, pod.Node)
	}
	for _, pod := range outdated {
		e.warn("MixedElection", "Pod "+pod.Pod.String(), fmt.Sprintf("svc_election differs from that of the newest "+
			"kube-vip, on %s, so a VIP that no agent announces is on two nodes", newest.Node),
			fmt.Sprintf("give them the same setting, and restart them soon, with kube-vip's leader last: %s. "+
				"To restart the first, %s", notice.Few(nodes), outdated[0].HowToRestart()))
	}
}
