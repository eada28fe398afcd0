package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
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
	reasonNoLease           = "NoLease"
	reasonSharedAddress     = "SharedAddress"
	reasonUnlistedNode      = "UnlistedNode"
	// ReasonUnknownNode has only the entries as its note, since describing them is slow.
	ReasonUnknownNode = "UnknownNode"
)

// ElectionCure is what to do about ElectionOff.
const ElectionCure = "set svc_election=true in kube-vip's environment"

const (
	// leaseGrace is how long kube-vip may take to create a Lease.
	leaseGrace = 10 * time.Second
	// startGrace is how long a new Service's pods may take to turn ready.
	startGrace = 2 * time.Minute
)

// starting reports whether the Service is new, has never had its VIP, and waits for a pod on a node that it lists.
func (f Facts) starting() bool {
	decision, service := f.Group.Decision, f.Services[len(f.Services)-1]
	return (!f.Group.HasEndpoints || !decision.Of(decision.Target).Listed) && len(service.Served) == 0 &&
		f.Now.Before(f.startedBy())
}

func (f Facts) startedBy() time.Time {
	return f.Services[len(f.Services)-1].CreationTimestamp.Add(startGrace)
}

// missing is the step for a Lease that does not exist.
func (f Facts) missing() Step {
	step := wait(NoLease, "cannot be placed until kube-vip creates Lease %s: check that kube-vip runs, and %s",
		f.Key, ElectionCure)
	switch {
	case len(f.Services[0].Addresses) == 0:
		step.Reason = "cannot be placed until the Service has an address"
	case !f.Group.HasEndpoints:
		step.Reason = "cannot be placed until the Service has a ready pod"
	}
	switch due := f.Memory.missingSince.Add(leaseGrace); {
	case f.Memory.missingSince.IsZero() || f.Topology.Fleet.ElectionOff():
		return step
	case f.Now.Before(due):
		return step.until(due)
	}
	return step.warn(reasonNoLease, "", "kube-vip has not created Lease %s, so this VIP cannot be placed. "+
		"It needs svc_election=true in its environment, and the Service needs an address and an endpoint.", f.Key)
}

func (f Facts) unheld() Step {
	if target := f.Group.Decision.Target; target != "" {
		return wait(Unheld, "is on no node, and goes to %s once kube-vip there claims it", target)
	}
	return wait(Unheld, "is on no node, and no node is able to hold it")
}

// explain adds to a step what does not depend on the phase of the Lease.
func (f Facts) explain(step Step) Step {
	summary, preferred := step, f.Group.Decision.Preferred
	switch {
	case f.Topology.Fleet.ElectionOff() && !f.at.ByLease:
		summary = wait(ElectionOff, "cannot be placed, because kube-vip runs without per-Service election: %s",
			ElectionCure)
	case f.Lease == nil, step.State == Moving && f.Inactive == "", step.State == LeftAlone && f.at.ByLease:
	case f.at.Holder == "":
		summary = f.unheld()
	case f.Inactive != "" && preferred != f.at.Holder && preferred != "":
		summary = wait(Stuck, "does not move to %s: %s", preferred, f.Inactive)
	}
	step.State, step.Reason = summary.State, summary.Reason
	return f.warnOfAgents(f.warnOfKubeVip(f.warnOfPlacement(step)))
}

func (f Facts) warnOfPlacement(step Step) Step {
	if unmatched := f.Topology.Nodes.Unmatched(f.Group.Lead.Policy.Priority); len(unmatched) > 0 {
		step = step.warn(ReasonUnknownNode, "", "%s", unmatched)
	}
	switch decision := f.Group.Decision; {
	case f.Topology.Fleet.ElectionOff() && (f.Lease == nil || f.Lease.Phase == snapshot.Released):
		return step.warn(reasonElectionOff, "", "kube-vip runs without per-Service election, "+
			"so this VIP cannot be placed. Set svc_election=true in kube-vip's environment.")
	case f.starting():
		return step.until(f.startedBy())
	case decision.Target == "":
		return step.warn(reasonNoAbleNode, "", "No node is able to hold the VIP, so it is left to kube-vip: %s.",
			summarise(decision.Ranking()))
	case !decision.Of(decision.Target).Listed:
		return step.warn(reasonUnlistedNode, decision.Target,
			"The VIP goes to %s, which %s does not list, because no listed node can take it.",
			decision.Target, placement.PriorityKey)
	}
	return step
}

func (f Facts) warnOfKubeVip(step Step) Step {
	if f.Lease == nil {
		return step
	}
	move, fleet := f.Lease.Record.Move, f.Topology.Fleet
	// It announces a shared address that it has lost until it is restarted.
	if pod := fleet.On(move.From); f.Group.Shared() && move.Kind == record.Failover &&
		pod.Running && pod.Incarnation == move.FromIncarnation {
		step = step.warn(reasonKubeVipFault, move.From, "kube-vip on %s may still announce this address, "+
			"because it is shared with another Service. Restart pod %s.", move.From, pod.Pod)
	}
	for _, node := range slices.Sorted(maps.Keys(f.Lease.Record.BackOffs)) {
		if pod := fleet.On(node); pod.NeverCompetesAgain() &&
			f.Group.Decision.Of(node).Reason == placement.StoppedCompeting {
			step = step.warn(reasonKubeVipFault, node, "Node %s cannot take this VIP again: kube-vip %s never competes "+
				"for a Lease that it lost. Restart pod %s, or upgrade kube-vip.", node, pod.Version, pod.Pod)
		}
	}
	return step
}

// summarise lists the reasons of a ranking, each with its first few nodes.
func summarise(ranking []placement.Verdict) string {
	nodes := map[placement.Reason][]string{}
	for _, verdict := range ranking {
		nodes[verdict.Reason] = append(nodes[verdict.Reason], verdict.Node)
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		slices.Sort(nodes[reason])
		parts = append(parts, fmt.Sprintf("%s (%s)", reason, notice.Few(nodes[reason])))
	}
	return cmp.Or(strings.Join(parts, ", "), "the cluster has no nodes")
}

// Meaning puts a verdict in plain words, and names whoever asked for an evacuation.
func Meaning(topology *snapshot.Topology, verdict placement.Verdict) string {
	switch node, _ := topology.Nodes.Get(verdict.Node); {
	case node.EvacuatedBy == "":
		return verdict.Reason.Meaning()
	case verdict.Reason == placement.NodeEvacuating:
		return fmt.Sprintf("%s (%s)", verdict.Reason.Meaning(), node.EvacuatedBy)
	default:
		return fmt.Sprintf("%s; %s (%s)", verdict.Reason.Meaning(), placement.NodeEvacuating.Meaning(), node.EvacuatedBy)
	}
}
