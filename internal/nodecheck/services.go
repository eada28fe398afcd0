package nodecheck

import (
	"maps"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// judgeServices finds each node on which no Service accepts a connection, while they do on a node that checks it.
func (h *hearing) judgeServices() {
	results := map[string]map[string]record.CheckResult{}
	for reporter, agent := range h.Agents {
		for _, check := range agent.Nodes {
			if results[check.Node] == nil {
				results[check.Node] = map[string]record.CheckResult{}
			}
			results[check.Node][reporter] = check.Result
		}
	}
	for node, byReporter := range results {
		if !h.anySucceeds(byReporter) && !h.keep(node, placement.NotServing, record.Network{}) {
			h.judgeServicesOn(node, byReporter)
		}
	}
}

func (h *hearing) anySucceeds(byReporter map[string]record.CheckResult) bool {
	for reporter, result := range byReporter {
		if result.Succeeds() && h.Agents[reporter].OnTime {
			return true
		}
	}
	return false
}

// judgeServicesOn takes the node itself for the witness. If its probes of a reporter pass, then the Services work, and
// so does the path between the two.
func (h *hearing) judgeServicesOn(node string, byReporter map[string]record.CheckResult) {
	own := h.Agents[node]
	for _, reporter := range slices.Sorted(maps.Keys(byReporter)) {
		m := miss{reporter: reporter, node: node}
		hasWitness := own.OnTime && h.Agents[reporter].OnTime && own.ResultOn(reporter) == record.Passes
		if h.isRipe(m, byReporter[reporter]) && h.find(m, hasWitness, placement.NotServing, serviceLag) {
			return
		}
	}
}
