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
func (p leasePlanner) startHandover(holder, target string) Step {
	old, renewed, reason := p.Timings(holder), p.Lease.Since, p.Group.Decision.Of(holder).Reason
	step, check := p.handingOver(holder, target), Check{Question: KubeVipLives, From: holder, To: target}
	reliable, checked := p.Checks[check]
	routed := p.Topology.Fleet.On(holder).Mode.IsRouted()
	_, wasFoundSilent := p.Topology.State.Silent[target]
	switch {
	case wasFoundSilent:
		// The target counts as able because its kube-vip has renewed a Lease. A slow watch can deliver such a
		// renewal after the node has died.
		return wait(Moving, "goes to %s once that node's kubelet has reported again", target).orRenewal()
	case !p.Lease.SawChange || p.Now.After(renewed.Add(old.RenewalWindow())):
		return step.orRenewal() // the timing counts from the holder's last renewal
	case renewed.Equal(p.Lease.HeldSince), p.Lease.Resumed:
		return step.orRenewal() // a new or restarted holder renews at once, and its deadline would start with that
	case !checked && !routed && p.looksReliable(target):
		return step.ask(check)
	}
	letsGo := renewed.Add(old.ReleaseDelay())
	switchAt := letsGo.Add(-old.RetryPeriod / 2)
	if !reliable {
		lastLook := letsGo.Add(-old.RetryPeriod)
		switchAt = lastLook.Add(-p.Timings(target).PickupWindow() - writeSlack)
		if p.Now.After(later(switchAt, renewed).Add(writeSlack)) {
			return step.orRenewal()
		}
	}
	if routed {
		switchAt = p.Now
	}
	next := p.newMove(record.Handover, reason, holder, target)
	next.Move.SwitchAt, next.Move.Careful = record.MicroTime(switchAt), !reliable
	if next.Settled.Policy != p.policyDigest() {
		next.Settled.Policy = "" // editing the priority back must not pass for a failback
	}
	if !switchAt.After(p.Now.Add(writeSlack)) {
		return p.assign(step, p.settle(next))
	}
	// Long enough that the old holder's last look finds it unexpired, and no longer: if we die, kube-vip elects.
	duration := math.Floor((old.RenewDeadline - old.RetryPeriod).Seconds()) + 1
	return step.write(next, record.Placeholder(target), int32(duration))
}

// looksReliable reports whether all that we know says that target's kube-vip will pick this Lease up, if it lives.
func (p leasePlanner) looksReliable(target string) bool {
	pod, identity := p.Topology.Fleet.On(target), p.Identity(target)
	failures := p.nextRecord().BackOffs
	_, failedBefore := failures[target]
	// A tag such as "latest" may hide a kube-vip that never competes again, and then one failure foretells more.
	failedBefore = failedBefore || pod.Version == "" && len(failures) > 0
	return !failedBefore && !pod.NeverCompetesAgain() && !p.Group.HasSeveralSlices && !identity.Guessed &&
		(pod.Running || identity.Seen)
}

// placeholder finishes a handover when its time has come, or calls it off.
func (p leasePlanner) placeholder() Step {
	move, decision := p.Lease.Record.Move, p.Group.Decision
	if move.To != p.Lease.Node(p.Topology) || move.Kind != record.Handover {
		return wait(Moving, "is left to kube-vip's own election, since the record of its handover is damaged")
	}
	from, to := decision.Of(move.From), decision.Of(move.To)
	switch {
	case decision.Outranks(move.From, move.To), !to.Able && decision.Target == "":
		return p.handBack(to.Reason)
	case from.Able && p.Group.Pinned != "":
		return p.handBack(placement.NotHolder) // another Service has come to share the address
	case !to.Able:
		return p.failOver(record.Failover, to.Reason, move.To)
	}
	// SwitchAt may come from another replica's clock, so our own sets the limit.
	step := moving(move).until(move.SwitchAt.Time).until(p.Lease.Since.Add(p.Timings(move.From).ReleaseDelay()))
	restarted := move.FromIncarnation != "" && move.FromIncarnation != p.incarnation(move.From)
	if p.stillServes(from) && !restarted && p.Now.Before(step.LookAgain) {
		return step
	}
	return p.assign(moving(move), p.settle(p.nextRecord()))
}

// stillServes reports whether a displaced holder does, as one that is silent but on the network does.
func (p leasePlanner) stillServes(node placement.Verdict) bool {
	return node.Able || node.Reason == placement.NodeSilent && !p.isUnreachable(node.Node)
}

// handBack returns the Lease to the holder that a handover has displaced.
func (p leasePlanner) handBack(reason placement.Reason) Step {
	move := p.Lease.Record.Move
	next := p.settle(p.newMove(record.HandBack, reason, move.To, move.From))
	return moving(next.Move).write(next, cmp.Or(move.FromIdentity, p.Identity(move.From).Name), next.DurationSeconds)
}
