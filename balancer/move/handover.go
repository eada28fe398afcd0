package move

import (
	"cmp"
	"math"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// How late our own write may be in a careful handover.
const writeSlack = 200 * time.Millisecond

func (f Facts) handingOver(from, to string) Step {
	verdict := f.Group.Decision.Of(from)
	move := record.Move{To: to, Reason: verdict.Reason, Recovered: f.isRecovery(verdict)}
	return wait(Moving, "is handed over from %s to %s (%s)", from, to, move.Cause())
}

// isRecovery leaves out the return from a global leader to which the agents had left the VIP: no node had failed.
func (f Facts) isRecovery(holder placement.Verdict) bool {
	return f.isFailback(holder) && (f.ByAgent || !f.leaseless)
}

func moving(move record.Move) Step {
	return wait(Moving, "is moving from %s to %s (%s)", move.From, move.To, move.Cause())
}

// startHandover begins to move a VIP off a working holder.
//
// A displaced kube-vip keeps the address until its renew deadline runs out. A placeholder starts that deadline, and
// the target is written just before it ends, so that the VIP is hardly ever on two nodes. That leaves no time to
// recover if the target does not pick up. So a target that cannot be relied on is written early enough to hand
// back while the old holder still has the address: an overlap in exchange for the risk of a gap.
// Where kube-vip advertises routes an overlap does no harm, and the target is written at once.
func (f Facts) startHandover(holder, target string) Step {
	old, renewed, reason := f.Timings(holder), f.Lease.Since, f.Group.Decision.Of(holder).Reason
	step, check := f.handingOver(holder, target), Check{Question: KubeVipLives, From: holder, To: target}
	reliable, checked := f.Checks[check]
	routed := f.Topology.Fleet.On(holder).Mode.IsRouted()
	switch {
	case !f.Lease.SawChange || f.Now.After(renewed.Add(old.RenewalWindow())):
		return step.orRenewal() // the timing counts from the holder's last renewal
	case renewed.Equal(f.Lease.HeldSince), f.Lease.Resumed:
		return step.orRenewal() // a new or restarted holder renews at once, and its deadline would start with that
	case !checked && !routed && f.looksReliable(target):
		return step.ask(check)
	}
	letsGo := renewed.Add(old.ReleaseDelay())
	switchAt := letsGo.Add(-old.RetryPeriod / 2)
	if !reliable {
		lastLook := letsGo.Add(-old.RetryPeriod)
		switchAt = lastLook.Add(-f.Timings(target).PickupWindow() - writeSlack)
		if f.Now.After(later(switchAt, renewed).Add(writeSlack)) {
			return step.orRenewal()
		}
	}
	if routed {
		switchAt = f.Now
	}
	next := f.newMove(record.Handover, reason, holder, target)
	next.Move.SwitchAt, next.Move.Careful = record.MicroTime(switchAt), !reliable
	if next.Settled.Policy != f.policyDigest() {
		next.Settled.Policy = "" // editing the priority back must not pass for a failback
	}
	if !switchAt.After(f.Now.Add(writeSlack)) {
		return f.assign(step, f.settle(next))
	}
	// Long enough that the old holder's last look finds it unexpired, and no longer: if we die, kube-vip elects.
	duration := math.Floor((old.RenewDeadline - old.RetryPeriod).Seconds()) + 1
	return step.write(next, record.Placeholder(target), int32(duration))
}

// looksReliable reports whether all that we know says that target's kube-vip will pick this Lease up, if it lives.
func (f Facts) looksReliable(target string) bool {
	pod, identity := f.Topology.Fleet.On(target), f.Identity(target)
	failures := f.nextRecord().BackOffs
	_, failedBefore := failures[target]
	// A tag such as "latest" may hide a kube-vip that never competes again, and then one failure foretells more.
	failedBefore = failedBefore || pod.Version == "" && len(failures) > 0
	return !failedBefore && !pod.NeverCompetesAgain() && !f.Group.HasSeveralSlices && !identity.Guessed &&
		(pod.Running || identity.Seen)
}

// placeholder finishes a handover when its time has come, or calls it off.
func (f Facts) placeholder() Step {
	move, decision := f.Lease.Record.Move, f.Group.Decision
	if move.To != f.Lease.Node(f.Topology) || move.Kind != record.Handover {
		return wait(Moving, "is left to kube-vip's own election, since the record of its handover is damaged")
	}
	from, to := decision.Of(move.From), decision.Of(move.To)
	switch {
	case decision.Outranks(move.From, move.To), !to.Able && decision.Target == "":
		return f.handBack(to.Reason)
	case from.Able && f.Group.Pinned != "":
		return f.handBack(placement.NotHolder) // another Service has come to share the address
	case !to.Able:
		return f.failOver(record.Failover, to.Reason, move.To)
	}
	// SwitchAt may come from another replica's clock, so our own sets the limit.
	step := moving(move).until(move.SwitchAt.Time).until(f.Lease.Since.Add(f.Timings(move.From).ReleaseDelay()))
	restarted := move.FromIncarnation != "" && move.FromIncarnation != f.incarnation(move.From)
	if f.stillServes(from) && !restarted && f.Now.Before(step.LookAgain) {
		return step
	}
	return f.assign(moving(move), f.settle(f.nextRecord()))
}

// stillServes reports whether a displaced holder does, as one that is silent but on the network does.
func (f Facts) stillServes(node placement.Verdict) bool {
	return node.Able || node.Reason == placement.NodeSilent && !f.isUnreachable(node.Node)
}

// handBack returns the Lease to the holder that a handover has displaced.
func (f Facts) handBack(reason placement.Reason) Step {
	move := f.Lease.Record.Move
	next := f.settle(f.newMove(record.HandBack, reason, move.To, move.From))
	return moving(next.Move).write(next, cmp.Or(move.FromIdentity, f.Identity(move.From).Name), next.DurationSeconds)
}
