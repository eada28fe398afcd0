package move

import (
	"fmt"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file says whether a VIP stays, and where it goes if not. Both planners go by it.

// probeRetry is how soon to probe again a target that has not answered.
const probeRetry = time.Second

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

// isBackOff reports whether a reason comes from the Lease's own record, where a live holder disproves it.
func isBackOff(reason placement.Reason) bool { return slices.Contains(record.BackOffReasons, reason) }

func (f Facts) handingOver(from, to string) Step {
	verdict := f.Group.Decision.Of(from)
	move := record.Move{To: to, Reason: verdict.Reason, Recovered: f.isRecovery(verdict)}
	return wait(Moving, "is handed over from %s to %s (%s)", from, to, move.Cause())
}

func (f Facts) failingOver(from, to string, reason placement.Reason) Step {
	if to == "" {
		return wait(Stuck, "is left to kube-vip: no node is able to hold it")
	}
	return wait(Moving, "fails over from %s to %s (%s)", from, to, reason)
}

// probeTarget holds a failover back until its target has been probed: a dead node reads Ready for a minute.
func (f Facts) probeTarget(step Step, kind record.Kind, from, target string) (probing Step, goAhead bool) {
	check := Check{Question: TargetAnswers, From: from, To: target}
	switch answers, checked := f.Checks[check]; {
	case target == "":
		return step.orRenewal(), false
	case !checked:
		return step.ask(check).orRenewal(), false
	case !answers && kind == record.EarlyFailover:
		// If the target does not answer either, the silence says more about us than about the holder.
		return step.until(f.Now.Add(probeRetry)), false
	}
	return step, true
}
