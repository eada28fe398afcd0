package move

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	// A kube-vip that only restarts its election claims the Lease again at once, though the gate may take a second.
	reclaimGrace = time.Second + kubevip.RenewalSlack
	probeRetry   = time.Second
)

// failure says from when, and why, the holder must be replaced at once.
func (f Facts) failure(holder placement.Verdict) (kind record.Kind, reason placement.Reason, at time.Time) {
	timings := f.Timings(holder.Node)
	expiry := f.silentSince().Add(timings.Duration)
	switch {
	case holder.Able || isBackOff(holder.Reason):
	case holder.Reason == placement.NodeSilent:
		// A holder that lost only the API server still serves, so it keeps the Lease until that runs out.
		if f.isUnreachable(holder.Node) && f.Now.Before(expiry) {
			if !f.Lease.SawChange {
				// It may have come back and created the Lease. One renewal will tell.
				return record.EarlyFailover, holder.Reason, f.Lease.Since.Add(timings.RenewalWindow())
			}
			return record.EarlyFailover, holder.Reason, f.Now
		}
	case holder.Reason == placement.KubeVipAbsent && !f.Topology.HadPod(holder.Node):
		// It may run outside Kubernetes. One renewal will tell.
		return record.Failover, holder.Reason, f.silentSince().Add(timings.RenewalWindow())
	default:
		return record.Failover, holder.Reason, f.Now
	}
	return record.Failover, placement.LeaseExpired, expiry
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

// failOver writes the best other node as holder.
func (f Facts) failOver(kind record.Kind, reason placement.Reason, from string) Step {
	decision := f.Group.Decision
	target := decision.TargetWithout(from)
	step := f.failingOver(from, target, reason)
	if f.Group.Unsteered {
		step, target = wait(Moving, "is left to kube-vip's own election: %s", f.Group.Pinned), ""
	}
	if target == "" && kind == record.EarlyFailover && f.Group.ServesBeside(from) {
		// kube-vip makes do with a terminating pod, and need not wait for the Lease to run out.
		return step.write(f.newMove(record.Release, reason, from, ""), "", 1)
	}
	if probing, goAhead := f.probeTarget(step, kind, from, target); !goAhead {
		return probing
	}
	next := f.newMove(kind, reason, from, target)
	if decision.Of(from).Able {
		f.backOff(next, from, reason)
	}
	next.Settled = record.Settled{Node: target, Policy: f.policyDigest()}
	return f.assign(step, next)
}

// released fills a vacancy that has just opened, so that the target need not win an election for it.
// An old vacancy means that no kube-vip wants the Lease yet, and the gate will do when one does.
func (f Facts) released() Step {
	lease, decision := f.Lease, f.Group.Decision
	releaser, target := f.Topology.NodeOf(lease.LastHolder), decision.Target
	fresh := lease.SawChange && f.Now.Before(lease.Since.Add(f.Timings(target).PickupWindow()))
	if !fresh || lease.Open() || releaser == "" || target == "" || !f.Group.HasEndpoints {
		return f.unheld()
	}
	if pending := f.Memory.moving; pending.To == target && pending.Kind != record.Takeover {
		// The old holder blanked our write on its way out.
		next := f.nextRecord()
		next.Move = pending
		return f.assign(moving(pending), f.settle(next))
	}
	if verdict := decision.Of(releaser); !verdict.Able {
		return f.failOver(record.Failover, verdict.Reason, releaser)
	}
	grace := reclaimGrace
	// The holder before it may have done the blanking, late, on its way out. The next renewal then undoes it.
	timings := f.Timings(releaser)
	if (lease.SawTakeover || lease.Record.Move.To == releaser) &&
		lease.Since.Sub(lease.HeldSince) < 2*timings.ReleaseDelay() {
		grace += timings.RetryPeriod
	}
	if due := lease.Since.Add(grace); f.Now.Before(due) {
		return f.unheld().until(due)
	}
	// Its kube-vip has stopped, and its pod does not show that yet.
	return f.failOver(record.Failover, placement.StoppedCompeting, releaser)
}

// assigned waits for the target to pick the Lease up, and undoes the move if it does not.
func (f Facts) assigned() Step {
	move, decision := f.Lease.Record.Move, f.Group.Decision
	canHandBack := move.Kind == record.Handover && decision.Of(move.From).Able
	switch verdict := decision.Of(move.To); {
	case canHandBack && move.Careful && f.Group.Pinned != "":
		return f.handBack(placement.NotHolder)
	case move.Kind == record.HandBack && f.stillServes(verdict):
	case !verdict.Able && canHandBack:
		return f.handBack(verdict.Reason)
	case !verdict.Able && decision.Target != "" && !f.Group.Unsteered:
		return f.failOver(record.Failover, verdict.Reason, move.To)
	}
	since := f.silentSince()
	if move.Careful {
		// The old holder's deadline does not wait for the API server.
		since = f.Lease.Since
	}
	if due := since.Add(f.Timings(move.To).PickupWindow()); f.Now.Before(due) {
		return moving(move).until(due)
	}
	var step Step
	if canHandBack && move.Careful {
		step = f.handBack(placement.FailedPickup)
	} else {
		// Trying the next node would restart every candidate's clock once more. A blank lets the first live one in.
		step = wait(Moving, "is left to kube-vip's own election, since %s did not pick it up", move.To).
			write(f.newMove(record.Release, placement.FailedPickup, move.To, ""), "", 1)
	}
	f.backOff(step.Record, move.To, placement.FailedPickup)
	return step
}
