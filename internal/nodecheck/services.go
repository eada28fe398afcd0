package nodecheck

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// reports has each agent's check of one node.
type reports map[string]record.NodeCheck

// judgeServices finds each node on which no Service accepts a connection, while they do on a node that checks it.
func (h *hearing) judgeServices() {
	byNode := map[string]reports{}
	for reporter, agent := range h.Agents {
		for _, check := range agent.Nodes {
			if byNode[check.Node] == nil {
				byNode[check.Node] = reports{}
			}
			byNode[check.Node][reporter] = check
		}
	}
	for node, checks := range byNode {
		if h.anySucceeds(checks) {
			continue
		}
		failed, found := h.standing(node, placement.NotServing, record.Network{})
		if !found {
			failed, found = h.judgeServicesOn(node, checks)
		}
		if found {
			failed.Namespace = checks.failingNamespace(failed.Namespace)
			h.add(node, failed)
		}
	}
}

func (h *hearing) anySucceeds(checks reports) bool {
	for reporter, check := range checks {
		if check.Result.Succeeds() && h.Agents[reporter].OnTime {
			return true
		}
	}
	return false
}

// judgeServicesOn takes the node itself for the witness. If its probes of a reporter pass, then the Services work, and
// so does the path between the two.
func (h *hearing) judgeServicesOn(node string, checks reports) (failed record.FailedCheck, found bool) {
	own := h.Agents[node]
	for _, reporter := range slices.Sorted(maps.Keys(checks)) {
		m := miss{reporter: reporter, node: node}
		hasWitness := own.OnTime && h.Agents[reporter].OnTime && own.ResultOn(reporter) == record.Passes
		switch {
		case !h.isRipe(m, checks[reporter].Result, reportSkew):
		case hasWitness:
			return record.FailedCheck{Reason: placement.NotServing, Since: h.began(m, serviceLag)}, true
		default:
			h.awaitWitness()
		}
	}
	return failed, false
}

// failingNamespace returns the one namespace whose Services fail, or "" if those of several do. It is soFar while no
// agent says that any fail, as after a restart.
func (r reports) failingNamespace(soFar string) string {
	namespaces := sets.New[string]()
	for _, check := range r {
		if check.Result == record.Fails {
			namespaces.Insert(check.Namespace)
		}
	}
	switch namespaces.Len() {
	case 0:
		return soFar
	case 1:
		return namespaces.UnsortedList()[0]
	}
	return ""
}
