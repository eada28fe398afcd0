package nodecheck

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// judgeNetworks finds each node that does not reach a gateway which another node reaches.
func (h *hearing) judgeNetworks() {
	reachedByCandidate, reachedByAny := sets.New[record.Route](), sets.New[record.Route]()
	for _, agent := range h.Agents {
		for _, check := range agent.Networks {
			if !agent.OnTime || check.Result != record.Passes {
				continue
			}
			reachedByAny.Insert(check.Route())
			if !check.Idle {
				reachedByCandidate.Insert(check.Route())
			}
		}
	}
	for node, agent := range h.Agents {
		for _, check := range agent.Networks {
			failed, stands := h.standing(node, placement.NetworkUnreachable, check.Network)
			switch {
			case check.Result == record.Passes:
			case stands:
				h.add(node, failed)
			case !check.Result.Misses():
			case check.Idle:
				h.judgeIdleNode(node, check, reachedByAny.Has(check.Route()))
			default:
				h.judgeCandidate(node, check, reachedByCandidate.Has(check.Route()))
			}
		}
	}
}

// judgeCandidate takes no idle witness, which may not have noticed yet that the gateway is down for all.
func (h *hearing) judgeCandidate(node string, check record.NetworkCheck, hasWitness bool) {
	m := miss{node, node, check.Network}
	switch {
	case !h.isRipe(m, check.Result, reportSkew):
	case hasWitness:
		h.addUnreachable(m)
	default:
		h.awaitWitness()
	}
}

// judgeIdleNode wants a witness for as long as it takes both to ask again. The gateway may have gone for all since the
// witness asked, or come back since the node did.
func (h *hearing) judgeIdleNode(node string, check record.NetworkCheck, hasWitness bool) {
	m := miss{node, node, check.Network}
	switch {
	case !hasWitness:
		h.awaitWitness()
	case h.isRipe(m, check.Result, idleReportSkew):
		h.addUnreachable(m)
	}
}

func (h *hearing) addUnreachable(m miss) {
	since := h.began(m, networkLag)
	h.add(m.node, record.FailedCheck{Reason: placement.NetworkUnreachable, Network: m.network, Since: since})
}
