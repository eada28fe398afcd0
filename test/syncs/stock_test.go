package syncs

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// kube-vip's leader is one node throughout, so one of the two holders can only be the agent's.
func TestBothShowTheAgentsHolderOnAStockKubeVip(t *testing.T) {
	bedtest.Program(t, "consul")
	p := newPair(t, true)
	p.serveFrom(p.first, p.second)
	for _, node := range []*bed.Node{p.first, p.second} {
		agent, err := node.StartAgent(p.Context(), p.segment, bed.AgentSpec{})
		p.Must(err)
		p.Cleanup(agent.Kill)
	}
	shown := p.startSyncs()
	shown(p.first)
	p.Must(p.first.Update(p.Context(), func(node *corev1.Node) { node.Spec.Unschedulable = true }))
	r := shown(p.second)
	p.Must(bedtest.Differs([]string{p.first.Name, "Handover", "NodeCordoned"},
		[]string{r.PreviousHolder, r.Move, r.Reason}),
		bedtest.Differs([]string{p.second.Name}, p.segment.Holders(pairsVIP)))
}
