package inspect

import (
	"fmt"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/evacuate"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// WhyItStays says why the balancer will not hand a VIP from a working holder to a target, or returns "".
func WhyItStays(view snapshot.View, holder, target string) string {
	switch {
	case evacuate.StaysOnLeader(view, holder):
		return "it cannot be moved without per-Service election or agents: " + WhyKubeVip(view, holder)
	case view.ByAgent && !view.LeaseFollows():
		return whyAgentsCannotMove(view, holder, target)
	case view.Group != nil:
		return move.WhyNoHandover(view, holder)
	case len(view.LeftAlone) > 0:
		return view.LeftAlone[0].Detail
	}
	return fmt.Sprintf(`it has no %s and no VIPPolicy; "*" would let it be moved first`, placement.PriorityKey)
}

// whyAgentsCannotMove is for a VIP that kube-vip cannot be made to hand over in their place.
func whyAgentsCannotMove(view snapshot.View, holder, target string) string {
	mayAnswer := !view.Topology.Fleet.Only(kubevip.Global) || view.Leader != nil &&
		view.Leader.Node(view.Topology) == holder
	if mayAnswer && AgentOn(view.Topology, holder) == AgentCannotFence {
		return "the agent on " + holder + " cannot fence, so kube-vip would go on answering there"
	}
	return view.WhyNoAgent(target)
}
