package inspect

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// State sums up a VIP.
type State string

// The states of a VIP.
const (
	// Placed is on the best able node, and no node that comes earlier in the priority is passed over.
	Placed State = "Placed"
	// Fallback is on the best able node, because an earlier one is passed over.
	Fallback     State = "Fallback"
	Moving       State = "Moving"
	Returning    State = "Returning"
	FailbackHeld State = "FailbackHeld"
	// Stuck is off its preferred node, and will stay off it.
	Stuck       State = "Stuck"
	Unheld      State = "Unheld"
	NoLease     State = "NoLease"
	ElectionOff State = "ElectionOff"
	LeftAlone   State = "LeftAlone"
	Unmanaged   State = "Unmanaged"
)

// ElectionCure is what to do about ElectionOff.
const ElectionCure = "set svc_election=true in kube-vip's environment"

// outlook is a VIP's state, and what happens next as a phrase whose subject is the VIP.
type outlook struct {
	state State
	next  string
}

func expect(state State, format string, args ...any) outlook {
	return outlook{state: state, next: fmt.Sprintf(format, args...)}
}

// outlookOf follows the balancer's steps. balancerProblem is empty if one is at work.
func outlookOf(view snapshot.View, service *snapshot.Service, balancerProblem string, now time.Time) outlook {
	for _, left := range view.LeftAlone {
		if left.Service == service {
			return expect(LeftAlone, "is left to kube-vip: %s", left.Detail)
		}
	}
	if !slices.Contains(view.Services, service) {
		return expect(Unmanaged, "is left to kube-vip: the Service has no %s", placement.PriorityKey)
	}
	lease, target := view.Lease, view.Group.Decision.Target
	switch holder := Holder(view, now); {
	case view.Topology.Fleet.ElectionOff() && pulseOfVIP(view, now) == stopped:
		return expect(ElectionOff, "cannot be placed, because kube-vip runs without per-Service election: %s", ElectionCure)
	case lease == nil:
		return noLease(view, service)
	case isMoving(view) && balancerProblem == "":
		return expect(Moving, "is moving from %s to %s (%s)", lease.Record.Move.From, lease.Record.Move.To, lease.Record.Move.Reason)
	case pulseOfVIP(view, now) != stopped && holder == "":
		return expect(LeftAlone, "is left alone: Lease %s is held by %q, which is not a node", view.Key, lease.Holder())
	case holder == "" && target == "":
		return expect(Unheld, "is on no node, and no node is able to hold it")
	case holder == "":
		return expect(Unheld, "is on no node, and goes to %s once kube-vip there claims it", target)
	default:
		return heldOutlook(view, holder, balancerProblem, now)
	}
}

func noLease(view snapshot.View, service *snapshot.Service) outlook {
	switch {
	case len(service.Addresses) == 0:
		return expect(NoLease, "cannot be placed until the Service has an address")
	case !view.Group.HasEndpoints:
		return expect(NoLease, "cannot be placed until the Service has a ready pod")
	}
	return expect(NoLease, "cannot be placed until kube-vip creates Lease %s: check that kube-vip runs, and %s", view.Key, ElectionCure)
}

func heldOutlook(view snapshot.View, holder, balancerProblem string, now time.Time) outlook {
	decision := view.Group.Decision
	standing, failback := decision.Of(holder), view.Group.Lead.Policy.Failback
	switch preferred := decision.Preferred; {
	case preferred == holder:
		return settledOutlook(view, standing)
	case preferred == "":
		return expect(Stuck, "is left to kube-vip: no node is able to hold it")
	case balancerProblem != "":
		return expect(Stuck, "does not move to %s: %s", preferred, balancerProblem)
	case !standing.Able:
		return expect(Moving, "fails over from %s to %s (%s)", holder, decision.Target, standing.Reason)
	case WhyNoHandover(view, holder) != "":
		return expect(Stuck, "stays on %s although %s is preferred: %s", holder, preferred, WhyNoHandover(view, holder))
	case !view.IsFailback(holder):
		return expect(Moving, "is handed over from %s to %s (%s)", holder, preferred, standing.Reason)
	case failback.Manual:
		return expect(FailbackHeld, "stays on %s although %s is preferred, because %s is manual: run the command failback", holder, preferred, placement.FailbackKey)
	}
	wait := failback.Delay
	if due := view.Lease.Record.Failback; due.Node == decision.Preferred {
		wait = min(max(due.At.Sub(now), 0), wait)
	}
	return expect(Returning, "returns to %s in %.0f s", decision.Preferred, math.Ceil(wait.Seconds()))
}

func settledOutlook(view snapshot.View, standing placement.Verdict) outlook {
	var first *placement.Verdict
	for _, other := range view.Group.Decision.Ranking {
		if other.Position < standing.Position && (first == nil || other.Position < first.Position) {
			first = &other
		}
	}
	if first == nil {
		return expect(Placed, "stays on %s", standing.Node)
	}
	return expect(Fallback, "stays on %s while %s is passed over: %s", standing.Node, first.Node, meaning(view.Topology, *first))
}

// WhyNoHandover says why the balancer leaves a managed VIP on a working holder whatever the ranking, or returns "".
func WhyNoHandover(view snapshot.View, holder string) string {
	switch pod := view.Topology.Fleet.On(holder); {
	case view.Group.Shared():
		return "it is shared with another Service, and kube-vip would leave the address behind"
	case view.WouldLeaveNoStandby(holder, view.Group.Decision.Target):
		return fmt.Sprintf("kube-vip %s never competes again for a Lease that it lost, so no standby would be left; restart pod %s to move it", pod.Version, pod.Pod)
	}
	return ""
}

// meaning puts a verdict in plain words, and names whoever asked for an evacuation.
func meaning(topology *snapshot.Topology, verdict placement.Verdict) string {
	if node, _ := topology.Nodes.Get(verdict.Node); node.EvacuatedBy != "" {
		if verdict.Reason == placement.NodeEvacuating {
			return fmt.Sprintf("%s (%s)", verdict.Reason.Meaning(), node.EvacuatedBy)
		}
		return fmt.Sprintf("%s; %s (%s)", verdict.Reason.Meaning(), placement.NodeEvacuating.Meaning(), node.EvacuatedBy)
	}
	return verdict.Reason.Meaning()
}
