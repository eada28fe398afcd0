package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Unknown is the state of a VIP that cannot be judged by what the user may read.
const Unknown move.State = "Unknown"

func standing(state move.State, format string, args ...any) move.Step {
	return move.Step{State: state, Reason: fmt.Sprintf(format, args...)}
}

// describe says what one namespace shows of a VIP. It foretells no move, since any hidden Node could forbid that.
func (c *confinement) describe(view snapshot.View, service *snapshot.Service) VIP {
	vip := newVIP(view, service)
	vip.Holder = c.holder(view, service)
	if vip.Managed {
		vip.LastMove = lastMove(view)
	}
	switch to := Locate(view).MovingTo; {
	case !vip.Managed:
		vip.Step = unplaced(view, service)
	case to != "" && !view.Group.Shared():
		vip.Preferred, vip.Step = to, standing(move.Moving, "is being moved to %s", to)
	case vip.Holder == "":
		vip.Step = c.withoutHolder(view, service)
	default:
		vip.Step = c.onHolder(view, vip.Holder)
		if vip.Step.State != Unknown {
			vip.Preferred = vip.Holder
		}
	}
	vip.State = vip.Step.State
	return vip
}

// holder goes by vipHost where there is no Lease to go by. The Leases of a shared address do not follow the agents.
func (c *confinement) holder(view snapshot.View, service *snapshot.Service) string {
	at := Locate(view)
	switch {
	case view.Lease != nil && (view.Group == nil || !view.Group.Shared()):
		if at.ByLease {
			return cmp.Or(at.Holder, view.Lease.Holder())
		}
		return ""
	// Nobody clears vipHost when the VIP goes, and it is set before the VIP comes.
	case len(service.Status.LoadBalancer.Ingress) == 0, c.hasNoPod(view) && !at.ByLease:
		return ""
	}
	return cmp.Or(view.Topology.NodeOf(service.VIPHost()), service.VIPHost())
}

func (c *confinement) hasNoPod(view snapshot.View) bool {
	return c.seesEndpoints() && view.Group != nil && !view.Group.HasEndpoints
}

func unplaced(view snapshot.View, service *snapshot.Service) move.Step {
	for _, left := range view.LeftAlone {
		bySettings := left.Reason == snapshot.OtherClass || left.Reason == snapshot.ForeignLease
		if left.Service == service && bySettings {
			return standing(Unknown, "is placed only if hidden settings allow its loadBalancerClass and its Lease")
		}
	}
	if !service.OptedIn() && view.Lease != nil && view.Lease.Adopted() {
		return standing(Unknown, "is placed by a VIPPolicy, which is hidden")
	}
	if !service.OptedIn() && view.Lease == nil {
		return standing(Unknown, "is placed only if a hidden VIPPolicy matches it")
	}
	return leftToKubeVip(view, service)
}

func (c *confinement) withoutHolder(view snapshot.View, service *snapshot.Service) move.Step {
	switch {
	case c.hasNoPod(view) && view.Lease != nil:
		return standing(move.Unheld, "is on no node: the Service has no ready pod")
	case c.hasNoPod(view):
		return standing(Unknown, "may be on no node: the Service has no ready pod")
	case len(service.Status.LoadBalancer.Ingress) == 0:
		return standing(move.Unheld, "is on no node: the Service's status has no address")
	}
	return standing(Unknown, "has no holder that shows here: only an agent or kube-vip's global leader could have it")
}

func (c *confinement) onHolder(view snapshot.View, holder string) move.Step {
	policy, decision := view.Group.Lead.Policy, view.Group.Decision
	position := slices.IndexFunc(policy.Priority, func(entry placement.Entry) bool {
		return entry.Node != "" && view.Topology.Nodes.Resolve(entry.Node) == holder
	})
	earlier := policy.Priority
	if position >= 0 {
		earlier = earlier[:position]
	}
	switch {
	case len(view.Group.Rules) > 0,
		slices.ContainsFunc(earlier, func(entry placement.Entry) bool { return entry.Label != "" }):
		return standing(Unknown, "is on %s, whose rank is unknown: the Nodes' labels are hidden", holder)
	case position < 0 && policy.Spread != "":
		return standing(Unknown, "is on %s, whose rank is unknown: it is spread over hidden Nodes", holder)
	case !c.seesEndpoints() && position == 0:
	case !c.seesEndpoints():
		return standing(Unknown, "is on %s, whose rank is unknown: the Service's endpoints are hidden", holder)
	case decision.Preferred == "":
		return standing(Unknown, "is on %s, although no node has the ready pods that it needs", holder)
	case decision.Preferred != holder:
		return standing(Unknown, "is on %s and not on %s: a move may be due or held back, or the cause is hidden",
			holder, decision.Preferred)
	case decision.PassedOverFor(holder) != "":
		passed := decision.Of(decision.PassedOverFor(holder))
		return standing(move.Fallback, "is on %s while %s is passed over: %s", holder, passed.Node, passed.Reason.Meaning())
	}
	return standing(move.Placed, "is on %s, its first choice", holder)
}

// vouchesFor reports whether a verdict holds whatever is hidden. A hidden Node may be unable, so only the holder is
// known to be able.
func (c *confinement) vouchesFor(vip VIP, verdict placement.Verdict) bool {
	if verdict.Able || verdict.Reason == placement.NotAllowed {
		return verdict.Reason == placement.Chosen && verdict.Node == vip.Preferred
	}
	return c.seesEndpoints()
}
