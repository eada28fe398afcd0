package nodecheck

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// route is what a network check asks about, on whichever interface.
type route struct {
	subnet  netip.Prefix
	gateway netip.Addr
}

// judgeNetworks finds each node that does not reach a gateway which another node reaches.
func (h *hearing) judgeNetworks() {
	// An idle agent asks seldom, so it may not have noticed yet that the gateway is down for all.
	reachedByCandidate, reachedByAny := sets.New[route](), sets.New[route]()
	for _, agent := range h.Agents {
		for _, check := range agent.Networks {
			if agent.OnTime && check.Result == record.Passes {
				reachedByAny.Insert(route{check.Subnet, check.Gateway})
			}
			if agent.OnTime && check.Result == record.Passes && !check.Idle {
				reachedByCandidate.Insert(route{check.Subnet, check.Gateway})
			}
		}
	}
	for node, agent := range h.Agents {
		for _, check := range agent.Networks {
			if check.Result == record.Passes || h.keep(node, placement.NetworkUnreachable, check.Network) {
				continue
			}
			m, asked := miss{node, node, check.Network}, route{check.Subnet, check.Gateway}
			if h.isRipe(m, check.Result) {
				hasWitness := reachedByCandidate.Has(asked) || check.Idle && reachedByAny.Has(asked)
				h.find(m, hasWitness, placement.NetworkUnreachable, networkLag)
			}
		}
	}
}
