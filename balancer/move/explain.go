package move

import (
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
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
	Fallback State = "Fallback"
	// Moved is where a manual move has put it.
	Moved        State = "Moved"
	Moving       State = "Moving"
	Returning    State = "Returning"
	FailbackHeld State = "FailbackHeld"
	// Stuck is off its preferred node, and will stay off it.
	Stuck State = "Stuck"
	// NotServed is where it should be, and clients cannot use it there.
	NotServed State = "NotServed"
	// TwoNodes answer for it, and Unheld has none that does.
	TwoNodes    State = "TwoNodes"
	Unheld      State = "Unheld"
	NoLease     State = "NoLease"
	ElectionOff State = "ElectionOff"
	LeftAlone   State = "LeftAlone"
	Unmanaged   State = "Unmanaged"
)

// IsAtRest reports whether the VIP is where it should be.
func (s State) IsAtRest() bool { return s == Placed || s == Fallback || s == Moved || s == NotServed }

// The reasons of the Notices.
const (
	reasonAgentLost         = "AgentLost"
	reasonCannotFence       = "CannotFence"
	reasonHolderUnheard     = "HolderUnheard"
	reasonTakeoverOverruled = "TakeoverOverruled"
	reasonTwoAnnouncers     = "TwoAnnouncers"
	reasonElectionOff       = "ElectionOff"
	reasonFailbackHeld      = "FailbackHeld"
	reasonForeignHolder     = "ForeignHolder"
	reasonKubeVipFault      = "KubeVipFault"
	reasonNoAbleNode        = "NoAbleNode"
	reasonNoAllowedNode     = "NoAllowedNode"
	reasonNoLease           = "NoLease"
	reasonPinned            = "Pinned"
	reasonLeftBehind        = "AddressLeftBehind"
	reasonSharedAddress     = "SharedAddress"
	reasonUnlistedNode      = "UnlistedNode"
	// Doctor makes findings of these three.
	ReasonCheckUnanswered = "CheckUnanswered"
	ReasonNotServed       = "NotServed"
	ReasonAddressConflict = "AddressConflict"
	// ReasonUnknownNode has only the entries as its note, since describing them is slow.
	ReasonUnknownNode = "UnknownNode"
)

// explain adds to a step what does not depend on the phase of the Lease.
func (f Facts) explain(step Step) Step {
	summary, preferred, second := step, f.Group.Decision.Preferred, f.secondAnnouncer()
	switch {
	case f.Group.Decision.IsBarred() && (f.at.Holder == "" || !f.IsAlive(f.at.Holder)):
		summary = f.barred()
	case step.State == Moving && f.Inactive == "", step.State == LeftAlone && f.at.ByLease:
	case second.node != "" && step.Action != WriteAssignment:
		step.Notices = slices.DeleteFunc(step.Notices, func(n notice.Notice) bool { return n.Reason == second.reason })
		summary = wait(TwoNodes, "is on both %s and %s: %s", f.at.Holder, second.node, second.why)
		step = step.warn(second.reason, second.node, "The VIP %s", summary.Reason)
	case f.Lease == nil, f.leaseless && !f.ByAgent:
	case f.isMissing():
		summary = wait(Unheld, "is on no node: kube-vip on %s has its Lease, but not the address. To restart it, %s",
			f.at.Holder, f.Topology.Fleet.On(f.at.Holder).HowToRestart())
	case f.ByAgent && !f.at.Ready && step.State.IsAtRest():
		summary = wait(Moving, "is on %s, which has yet to announce it", f.at.Holder)
	case f.at.Holder == "":
		summary = f.unheld()
	case f.Inactive != "" && preferred != f.at.Holder && preferred != "":
		summary = wait(Stuck, "does not move to %s: %s", preferred, f.Inactive)
	}
	step.State, step.Reason = summary.State, summary.Reason
	step = f.warnOfAgents(f.warnOfLeftBehind(f.warnOfKubeVip(f.warnOfPlacement(step))))
	return f.warnOfConflicts(f.explainOutage(step))
}

// Meaning puts a verdict in plain words, and names the hard rule, or whoever asked for an evacuation.
func Meaning(view snapshot.View, verdict placement.Verdict) string {
	switch node, _ := view.Topology.Nodes.Get(verdict.Node); {
	case verdict.Reason == placement.NotAllowed:
		return fmt.Sprintf("the hard rule %s forbids it", view.Group.Decision.BrokenRule(verdict.Node))
	case verdict.Reason == placement.Chosen && view.Group.ManualMove != nil && view.Group.ManualMove.Node == node.Name:
		return "the VIP was " + DescribeManualMove(view.Group.ManualMove)
	case verdict.Reason == placement.Chosen && !verdict.Listed:
		return "no listed node can take the VIP, and this is the best of the others"
	case verdict.Reason == placement.NetworkUnreachable:
		failed, _ := view.Group.FailedCheck(verdict.Node)
		return fmt.Sprintf("the network check fails on its interface %s: %s", failed.Network.Interface,
			verdict.Reason.Meaning())
	case verdict.Reason == placement.NotServing:
		return "the service check fails: " + verdict.Reason.Meaning()
	case node.EvacuatedBy == "":
		return verdict.Reason.Meaning()
	case verdict.Reason == placement.NodeEvacuating:
		return fmt.Sprintf("%s (%s)", verdict.Reason.Meaning(), node.EvacuatedBy)
	default:
		return fmt.Sprintf("%s; %s (%s)", verdict.Reason.Meaning(), placement.NodeEvacuating.Meaning(), node.EvacuatedBy)
	}
}
