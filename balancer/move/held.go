package move

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// held is the step for a Lease that its holder renews, or did.
func (f Facts) held() Step {
	holder := f.Lease.Node(f.Topology)
	if holder == "" {
		return wait(LeftAlone, "is left alone: Lease %s is held by %q, which is not a node", f.Key, f.Lease.Holder()).
			warn(reasonForeignHolder, "", "Lease %s is held by %q, which is not a node, so it is left alone. "+
				"If that is kube-vip, set its vip_nodename from spec.nodeName.", f.Key, f.Lease.Holder())
	}
	verdict := f.Group.Decision.Of(holder)
	kind, reason, failsAt := f.failure(verdict)
	switch {
	case verdict.Reason == placement.NotAllowed:
		return f.leaveForbidden(holder)
	case !f.Now.Before(failsAt):
		return f.failOver(kind, reason, holder)
	case !verdict.Able && !isBackOff(verdict.Reason):
		// The holder's silence, or its next renewal, will settle the matter.
		return f.failingOver(holder, f.Group.Decision.Target, verdict.Reason).until(failsAt).orRenewal()
	}
	step, target := f.stayOrLeave(verdict)
	step = f.passOverUnclaiming(step).orChore(f.keepRecord(holder, step.Failback))
	if step.Action != Wait {
		return step
	}
	if at := f.formerLetsGo(); f.Now.Before(at) {
		step = step.until(at)
	} else if starts := f.agentsCanStart(holder, target); starts && f.Assignment != nil {
		return f.assignByAgent(step, holder, "", "")
	} else if starts && target != "" {
		// The first VIPAssignment is about to be made. A timed handover would reset every connection.
		return f.handingOver(holder, target)
	}
	if at := f.sharersArriveBy(); target != "" && f.Now.Before(at) {
		return step.until(at)
	}
	if target != "" {
		return f.startHandover(holder, target)
	}
	return step
}

// sharersArriveBy is when the Services that are created together with one that names a Lease will all exist, or zero.
// A handover that began before would leave their address behind.
func (f Facts) sharersArriveBy() time.Time {
	const oneApply = 5 * time.Second
	lead := f.Group.Lead
	if lead.Lease == kubevip.DefaultLeaseOf(lead.Service) || lead.CreationTimestamp.After(f.Now.Add(oneApply)) {
		return time.Time{}
	}
	return lead.CreationTimestamp.Add(oneApply)
}

// isBackOff reports whether a reason comes from the Lease's own record, where a live holder disproves it.
func isBackOff(reason placement.Reason) bool { return slices.Contains(record.BackOffReasons, reason) }

// stayOrLeave returns the node to hand a working holder's VIP to now, or else why there is none.
func (f Facts) stayOrLeave(verdict placement.Verdict) (step Step, target string) {
	holder, decision := verdict.Node, f.Group.Decision
	stuck := func() Step {
		return wait(Stuck, "stays on %s although %s is preferred: %s",
			holder, decision.Preferred, WhyNoHandover(f.View, holder))
	}
	switch {
	case !verdict.Able || len(f.Memory.better) == 0:
		return f.settled(holder), ""
	case f.Group.Pinned != "":
		reason := reasonPinned
		if f.Group.Shared() {
			reason = reasonSharedAddress
		}
		return stuck().warn(reason, decision.Preferred,
			"The VIP stays on %s (%s) although %s is preferred: %s. It still fails over.",
			holder, verdict.Reason, decision.Preferred, WhyNoHandover(f.View, holder)), ""
	}
	step, target = f.handingOver(holder, decision.Target), decision.Target
	if f.isFailback(verdict) {
		step, target = f.failback(verdict)
	}
	pod := f.Topology.Fleet.On(holder)
	switch {
	case !leavesNoStandby(f.View, holder):
		return step, target
	case target != "":
		return stuck().warn(reasonKubeVipFault, target,
			"The VIP stays on %s although %s is preferred: kube-vip %s never competes again for a Lease that it "+
				"lost, so no node would be left to fail over to. Upgrade kube-vip. To restart it, which moves the VIP, %s",
			holder, target, pod.Version, pod.HowToRestart()), ""
	}
	step.State, step.Reason = Stuck, stuck().Reason
	return step, ""
}

func (f Facts) settled(holder string) Step {
	decision, manual := f.Group.Decision, f.Group.ManualMove
	earlier := decision.PassedOverFor(holder)
	if manual != nil {
		earlier = manual.Node
	}
	switch {
	case manual != nil && earlier == holder:
		return wait(Moved, "stays on %s: it was %s", holder, DescribeManualMove(manual))
	case manual == nil && !decision.Of(holder).Listed && earlier == "":
		return wait(Fallback, "stays on %s, because no listed node can take it", holder)
	case manual == nil && !decision.Of(holder).Listed:
		return wait(Fallback, "stays on %s, because no listed node can take it; %s is passed over: %s",
			holder, earlier, Meaning(f.View, decision.Of(earlier)))
	case earlier != "":
		return wait(Fallback, "stays on %s while %s is passed over: %s", holder, earlier,
			Meaning(f.View, decision.Of(earlier)))
	}
	return wait(Placed, "stays on %s", holder)
}

// WhyNoHandover says why a managed VIP stays on a working holder whatever the ranking, or returns "".
func WhyNoHandover(view snapshot.View, holder string) string {
	pod := view.Topology.Fleet.On(holder)
	switch {
	case view.Group.Pinned != "":
		return view.Group.Pinned
	case leavesNoStandby(view, holder):
		return fmt.Sprintf("kube-vip %s never competes again for a Lease that it lost, so no standby would be left; "+
			"to restart it, which moves the VIP, %s", pod.Version, pod.HowToRestart())
	}
	return ""
}

// leavesNoStandby reports whether a handover would use up the last kube-vip that could take over from its target.
func leavesNoStandby(view snapshot.View, holder string) bool {
	return !view.ByAgent && view.Topology.Fleet.On(holder).NeverCompetesAgain() &&
		len(view.Group.Decision.Best(2, holder)) < 2
}

// isFailback tells the return to a node that recovered from a move that someone asked for, or one that corrects
// the chance result of an election.
func (f Facts) isFailback(holder placement.Verdict) bool {
	settled := f.Lease.Record.Settled
	return !holder.Unwanted && settled.Policy == f.policyDigest() &&
		(settled.Node == holder.Node || settled.Node == f.Group.Decision.Target)
}

func (f Facts) failback(holder placement.Verdict) (step Step, target string) {
	policy, best := f.Group.Lead.Policy, f.Memory.better[0]
	if policy.Failback.Manual {
		setting, lead := placement.FailbackKey, f.Group.Lead
		if policy.FailbackFrom.IsVIPPolicy() {
			setting = "the failback of " + string(policy.FailbackFrom)
		}
		step = wait(FailbackHeld, "stays on %s although %s is preferred, because %s is manual. "+
			"To return it, run: kubectl vip failback %s -n %s", holder.Node, best.name, setting, lead.Name, lead.Namespace)
		step.Notices = []notice.Notice{{Reason: reasonFailbackHeld, Node: best.name, Note: "The VIP " + step.Reason}}
		return step, ""
	}
	step = wait(Returning, "returns to %s", best.name)
	step.Failback = record.Failback{Node: best.name, At: metav1.NewTime(best.since.Add(policy.Failback.Delay))}
	for i, node := range f.Memory.better {
		due := node.since.Add(policy.Failback.Delay)
		if i > 0 {
			// A best node that keeps flapping must not keep the VIP from a steady second best. The doubled delay
			// lets the best win when both recover at about the same time.
			due = due.Add(policy.Failback.Delay)
		}
		if !f.Now.Before(due) {
			return f.handingOver(holder.Node, node.name), node.name
		}
		step = step.until(due)
		if policy.Spread != "" {
			break
		}
	}
	return step, ""
}

// failbackToRecord returns the awaited return if that is news, and far enough off to be worth a write.
func (f Facts) failbackToRecord(awaited record.Failback) record.Failback {
	const worthWriting = 2 * time.Second
	stored := f.Lease.Record.Failback
	if awaited.At.Sub(f.Now) < worthWriting ||
		awaited.Node == stored.Node && awaited.At.Sub(stored.At.Time).Abs() < worthWriting {
		return stored
	}
	return awaited
}
