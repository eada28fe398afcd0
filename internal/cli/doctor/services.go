package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/drain"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const servicePrefix = "Service "

func nameOf(service snapshot.Key) string { return servicePrefix + service.String() }

// cureStart finds where a sentence of the balancer's turns from the problem to a cure that ends in a command.
var cureStart = regexp.MustCompile(`\. (?:Upgrade kube-vip\. )?To (?:remove|restart) it|; run: |; see why with: `)

func cutCure(text string) (problem, cure string) {
	at := cureStart.FindStringIndex(text)
	if at == nil {
		return text, ""
	}
	return text[:at[0]], text[at[0]+len(". "):]
}

func (e *examination) checkServices() {
	leftovers := sets.New[snapshot.Key]()
	for _, left := range e.Leftovers() {
		leftovers.Insert(left.Service.Key)
		if !left.Fenced {
			problem := "the VIP " + left.Problem
			if addresses := left.Service.Addresses; len(addresses) > 0 {
				problem += " (" + strings.Join(addresses, ", ") + ")"
			}
			e.fault("AddressLeftBehind", nameOf(left.Service.Key), problem, left.Cure)
		}
	}
	for _, view := range e.views {
		for _, left := range view.LeftAlone {
			switch text, cure := cutCure("not placed: " + left.Detail); {
			case leftovers.Has(left.Service.Key):
			case cure != "":
				e.warn(string(left.Reason), nameOf(left.Service.Key), text, cure)
			case len(left.Service.Own.Priority) == 0 && left.Service.Fault.Key != placement.PriorityKey:
				e.warn(string(left.Reason), nameOf(left.Service.Key), text,
					"correct that, or take away the annotation or the VIPPolicy's match that asks for it to be placed")
			case left.Reason == snapshot.EveryNodeAdvertises:
				e.warnToRemove(placement.PriorityKey, string(left.Reason), left.Service.Key, text, "the priority has no effect")
			default:
				e.warnToRemove(placement.PriorityKey, string(left.Reason), left.Service.Key, text,
					"correct that, or remove the priority")
			}
		}
		if view.Leads() {
			e.checkPriority(view)
		}
		if view.Group != nil && view.Lease != nil {
			e.checkPickups(view)
		}
	}
	e.checkStates()
}

func (e *examination) checkStates() {
	explainCures := map[string]string{}
	for _, vip := range e.vips {
		if vip.State == move.Unheld || vip.State == move.NoLease {
			text, cure := cutCure("the VIP " + vip.Step.Reason)
			explainCures[text] = cmp.Or(explainCures[text], "to see what each node lacks, run: "+explainCommand(vip))
			e.fault(string(vip.State), nameOf(vip.Key()), text, cmp.Or(cure, explainCures[text]))
		}
		for _, n := range vip.Step.Notices {
			if text, cure := cutCure(n.Note); cure != "" && (n.Reason == "AddressLeftBehind" || n.Reason == "KubeVipFault") {
				e.warn(n.Reason, nameOf(vip.Key()), text, cure)
			}
		}
	}
}

func (e *examination) checkPriority(view snapshot.View) {
	group, nodes, name := view.Group, view.Topology.Nodes, nameOf(view.Group.Lead.Key)
	setting := move.PrioritySetting(group.Lead.Policy)
	for _, note := range nodes.WhyUnmatched(group.Lead.Policy.Priority) {
		e.warn("UnknownNode", name, note, "correct "+setting)
	}
	for _, entry := range group.Lead.Policy.Priority {
		node := nodes.Resolve(entry.Node)
		switch reason, named := group.Decision.Of(node).Reason, group.Lead.Interface; {
		case node == "":
		case reason == placement.KubeVipAbsent:
			e.warn("KubeVipAbsent", name,
				fmt.Sprintf("%s lists %s, where no kube-vip runs that serves the Service", setting, node),
				"run kube-vip there (see its DaemonSet's affinity and tolerations), or take the node off the list")
		case reason == placement.LinkDown && named != "":
			e.fault("LinkDown", name,
				fmt.Sprintf("%s lists %s, where %s is down or missing", setting, node, named), lookAtLinks)
		}
	}
}

// checkPickups goes by the Lease's record, which keeps a failure until that kube-vip restarts or holds the Lease.
func (e *examination) checkPickups(view snapshot.View) {
	for node, backOff := range view.Lease.Record.BackOffs {
		pod := view.Topology.Fleet.On(node)
		if backOff.Reason != placement.FailedPickup || backOff.Incarnation != pod.Incarnation || view.HasGlobalElection() {
			continue
		}
		check := "check its log"
		if named := view.Group.Lead.Interface; named != "" {
			check += ", and that " + node + " has the interface " + named
		}
		e.warn(string(placement.FailedPickup), nameOf(view.Services[0].Key),
			fmt.Sprintf("kube-vip on %s did not pick the Lease up, so it is passed over and tried ever less often", node),
			check+". To restart it, "+pod.HowToRestart())
	}
}

func (e *examination) checkMarks() {
	for node := range e.topology.Nodes.All() {
		if node.EvacuatedBy == drain.Mark && !node.Cordoned {
			e.warn("StillEvacuating", "Node "+node.Name,
				"the node was drained and then uncordoned by kubectl, which leaves the mark that keeps VIPs away",
				fmt.Sprintf("run: kubectl annotate node %s %s-", node.Name, placement.EvacuateKey))
		}
	}
}
