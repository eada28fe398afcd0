package balancer

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// How late our own write may be in a careful handover.
const writeSlack = 200 * time.Millisecond

// startHandover begins to move a VIP off a working holder.
//
// A displaced kube-vip keeps the address until its renew deadline runs out. A placeholder starts that deadline, and
// the target is written just before it ends, so that the VIP is hardly ever on two nodes. That leaves no time to
// recover if the target does not pick up. So a target that cannot be vouched for is written early enough to hand
// back while the old holder still has the address: an overlap in exchange for the risk of a gap.
func (t *turn) startHandover(ctx context.Context, holder, target string) error {
	old := t.timings(holder)
	if !t.leading.Load() {
		return nil
	}
	if !t.Lease.Witnessed || t.now.After(t.Lease.Since.Add(old.RetryPeriod+renewalSlack)) {
		// The timing counts from the holder's last renewal.
		t.Cluster.AwaitRenewal(t.Key, t.Lease)
		return nil
	}
	vouched, err := t.vouchFor(ctx, target, holder)
	if err != nil {
		return err
	}
	t.now = t.Clock.Now()

	letsGo := t.Lease.Since.Add(old.Linger())
	switchAt := letsGo.Add(-old.RetryPeriod / 2)
	if !vouched {
		lastLook := letsGo.Add(-old.RetryPeriod)
		switchAt = lastLook.Add(-t.timings(target).PickupWindow() - writeSlack)
		if t.now.After(later(switchAt, t.Lease.Since).Add(writeSlack)) {
			t.Cluster.AwaitRenewal(t.Key, t.Lease)
			return nil
		}
	}
	next := t.newMove(record.Handover, t.decision().Of(holder).Reason, holder, target)
	next.Move.SwitchAt, next.Move.Careful = microTime(switchAt), !vouched
	if !switchAt.After(t.now.Add(writeSlack)) {
		return t.assign(ctx, next)
	}
	// Long enough that the old holder's last look finds it unexpired, and no longer: if we die, kube-vip elects.
	duration := math.Floor((old.RenewDeadline - old.RetryPeriod).Seconds()) + 1
	return t.writeHolder(ctx, next, record.Placeholder(target), int32(duration))
}

// stepPlaceholder finishes a handover when its time has come, or calls it off.
func (t *turn) stepPlaceholder(ctx context.Context) error {
	move, decision := t.Lease.Record.Move, t.decision()
	if move.To != t.Lease.Node(t.Topology) {
		return nil // the record is damaged, and the placeholder expires by itself
	}
	t.memory.moving = move
	from, to := decision.Of(move.From), decision.Of(move.To)
	switch {
	case from.Able && (!to.Able || slices.Contains(decision.Above(move.To), move.From)):
		return t.handBack(ctx, t.newMove(record.HandBack, to.Reason, move.To, move.From))
	case !to.Able && decision.Target != "":
		return t.assign(ctx, t.newMove(record.Failover, to.Reason, move.To, decision.Target))
	case !to.Able:
		return t.handBack(ctx, t.newMove(record.HandBack, to.Reason, move.To, move.From))
	}
	// SwitchAt may come from another replica's clock, so our own sets the limit.
	wait := min(move.SwitchAt.Sub(t.now), t.Lease.Since.Add(t.timings(move.From).Linger()).Sub(t.now))
	if from.Able && !t.reached(t.now.Add(wait)) {
		return nil
	}
	return t.assign(ctx, t.nextRecord())
}
