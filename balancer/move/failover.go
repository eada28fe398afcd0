package move

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// A kube-vip that only restarts its election claims the Lease again at once, though the gate may take a second.
const reclaimGrace = time.Second + kubevip.RenewalSlack

// failure says from when, and why, the holder must be replaced at once.
func (p leasePlanner) failure(holder placement.Verdict) (kind record.Kind, reason placement.Reason, at time.Time) {
	timings := p.Timings(holder.Node)
	expiry := p.silentSince().Add(timings.Duration)
	switch {
	case holder.Able || isBackOff(holder.Reason):
	case holder.Reason == placement.NodeSilent:
		// A holder that lost only the API server still serves, so it keeps the Lease until that runs out.
		if p.isUnreachable(holder.Node) && p.Now.Before(expiry) {
			if !p.Lease.SawChange {
				// It may have come back and created the Lease. One renewal will tell.
				return record.EarlyFailover, holder.Reason, p.Lease.Since.Add(timings.RenewalWindow())
			}
			return record.EarlyFailover, holder.Reason, p.Now
		}
	case holder.Reason == placement.KubeVipAbsent && !p.Topology.HadPod(holder.Node):
		// It may run outside Kubernetes. One renewal will tell.
		return record.Failover, holder.Reason, p.silentSince().Add(timings.RenewalWindow())
	default:
		return record.Failover, holder.Reason, p.Now
	}
	return record.Failover, placement.LeaseExpired, expiry
}

// failOver writes the best other node as holder.
func (p leasePlanner) failOver(kind record.Kind, reason placement.Reason, from string) Step {
	decision := p.Group.Decision
	target := decision.TargetWithout(from)
	step := p.failingOver(from, target, reason)
	if p.Group.Unsteered {
		step, target = wait(Moving, "is left to kube-vip's own election: %s", p.Group.Pinned), ""
	}
	if target == "" && kind == record.EarlyFailover && p.Group.ServesBeside(from) {
		// kube-vip makes do with a terminating pod, and need not wait for the Lease to run out.
		return step.write(p.newMove(record.Release, reason, from, ""), "", 1)
	}
	if probing, goAhead := p.probeTarget(step, kind, from, target); !goAhead {
		return probing
	}
	next := p.newMove(kind, reason, from, target)
	if decision.Of(from).Able {
		p.backOff(next, from, reason)
	}
	next.Settled = record.Settled{Node: target, Policy: p.policyDigest()}
	return p.assign(step, next)
}

// released fills a vacancy that has just opened, so that the target need not win an election for it.
// An old vacancy means that no kube-vip wants the Lease yet, and the gate will do when one does.
func (p leasePlanner) released() Step {
	lease, decision := p.Lease, p.Group.Decision
	releaser, target := p.Topology.NodeOf(lease.LastHolder), decision.Target
	fresh := lease.SawChange && p.Now.Before(lease.Since.Add(p.Timings(target).PickupWindow()))
	if !fresh || lease.Open() || releaser == "" || target == "" || !p.Group.HasEndpoints {
		return p.unheld()
	}
	if pending := p.Memory.moving; pending.To == target && pending.Kind != record.Takeover {
		// The old holder blanked our write on its way out.
		next := p.nextRecord()
		next.Move = pending
		return p.assign(moving(pending), p.settle(next))
	}
	if verdict := decision.Of(releaser); !verdict.Able {
		return p.failOver(record.Failover, verdict.Reason, releaser)
	}
	grace := reclaimGrace
	// The holder before it may have done the blanking, late, on its way out. The next renewal then undoes it.
	timings := p.Timings(releaser)
	if (lease.SawTakeover || lease.Record.Move.To == releaser) &&
		lease.Since.Sub(lease.HeldSince) < 2*timings.ReleaseDelay() {
		grace += timings.RetryPeriod
	}
	if due := lease.Since.Add(grace); p.Now.Before(due) {
		return p.unheld().until(due)
	}
	// Its kube-vip has stopped, and its pod does not show that yet.
	return p.failOver(record.Failover, placement.StoppedCompeting, releaser)
}

// assigned waits for the target to pick the Lease up, and undoes the move if it does not.
func (p leasePlanner) assigned() Step {
	move, decision := p.Lease.Record.Move, p.Group.Decision
	canHandBack := move.Kind == record.Handover && decision.Of(move.From).Able
	switch verdict := decision.Of(move.To); {
	case canHandBack && move.Careful && p.Group.Pinned != "":
		return p.handBack(placement.NotHolder)
	case move.Kind == record.HandBack && p.stillServes(verdict):
	case !verdict.Able && canHandBack:
		return p.handBack(verdict.Reason)
	case !verdict.Able && decision.Target != "" && !p.Group.Unsteered:
		return p.failOver(record.Failover, verdict.Reason, move.To)
	}
	since := p.silentSince()
	if move.Careful {
		// The old holder's deadline does not wait for the API server.
		since = p.Lease.Since
	}
	if due := since.Add(p.Timings(move.To).PickupWindow()); p.Now.Before(due) {
		return moving(move).until(due)
	}
	var step Step
	if canHandBack && move.Careful {
		step = p.handBack(placement.FailedPickup)
	} else {
		// Trying the next node would restart every candidate's clock once more. A blank lets the first live one in.
		step = wait(Moving, "is left to kube-vip's own election, since %s did not pick it up", move.To).
			write(p.newMove(record.Release, placement.FailedPickup, move.To, ""), "", 1)
	}
	p.backOff(step.Record, move.To, placement.FailedPickup)
	return step
}
