package inspect

import (
	"strconv"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Balance has a line for each node.
type Balance struct {
	Nodes []NodeLoad `json:"nodes"`
	Notes []string   `json:"notes"`
}

// NodeLoad counts a node's VIPs. Services count once if they share a Lease, or the agents move them as one.
type NodeLoad struct {
	Node string `json:"node"`
	VIPs int    `json:"vips"`
	// Preferred is how many VIPs have it as their best able node.
	Preferred int `json:"preferred"`
	// Reasons count against it for every VIP.
	Reasons     []placement.Reason `json:"reasons"`
	EvacuatedBy string             `json:"evacuatedBy,omitempty"`
	Agent       AgentState         `json:"agent"`
}

// Balance reports how the VIPs in scope are spread over the nodes.
func (l *Live) Balance(scope Scope) Balance {
	held, preferred := map[string]int{}, map[string]int{}
	for _, view := range l.Views() {
		if !scope.Covers(view) || view.ByAgent && !view.Leads() && !view.Group.Guest {
			continue
		}
		held[Locate(view).Holder]++
		if view.Group != nil {
			preferred[view.Group.Decision.Preferred]++
		}
	}
	balance := Balance{Nodes: []NodeLoad{}, Notes: clusterNotes(l.BalancerProblem())}
	topology := l.Topology()
	for node := range topology.Nodes.All() {
		balance.Nodes = append(balance.Nodes, NodeLoad{
			Node: node.Name, VIPs: held[node.Name], Preferred: preferred[node.Name],
			Reasons: reasonsAgainst(node, topology.State), EvacuatedBy: node.EvacuatedBy,
			Agent: AgentOn(topology, node.Name),
		})
	}
	return balance
}

func reasonsAgainst(node placement.Node, state *record.State) []placement.Reason {
	reasons := []placement.Reason{}
	addIf := func(applies bool, reason placement.Reason) {
		if applies {
			reasons = append(reasons, reason)
		}
	}
	addIf(!node.Ready, placement.NodeNotReady)
	addIf(node.NetworkUnavailable, placement.NetworkUnavailable)
	addIf(node.KubeVipAbsent, placement.KubeVipAbsent)
	addIf(node.DownLinks.Has(""), placement.LinkDown)
	addIf(node.Silent, placement.NodeSilent)
	addIf(state.Fails(node.Name, placement.NetworkUnreachable), placement.NetworkUnreachable)
	addIf(state.Fails(node.Name, placement.NotServing), placement.NotServing)
	addIf(node.Evacuating, placement.NodeEvacuating)
	addIf(node.Cordoned, placement.NodeCordoned)
	return reasons
}

// Table implements report.Report.
func (b Balance) Table() report.Table {
	table := report.Table{Header: []string{"NODE", "VIPS", "PREFERRED", "STATE", "AGENT"}, KeyColumns: 1, Below: b.Notes}
	for _, node := range b.Nodes {
		var words []string
		for _, reason := range node.Reasons {
			word := string(reason)
			if reason == placement.NodeEvacuating && node.EvacuatedBy != "" {
				word += " (" + node.EvacuatedBy + ")"
			}
			words = append(words, word)
		}
		if len(words) == 0 {
			words = []string{"Ready"}
		}
		table.Rows = append(table.Rows, []string{
			node.Node, strconv.Itoa(node.VIPs), strconv.Itoa(node.Preferred), strings.Join(words, ", "), string(node.Agent),
		})
	}
	return table
}
