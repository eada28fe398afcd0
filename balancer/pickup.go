package balancer

import (
	"context"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// stepAssigned waits for the target to pick the Lease up, and undoes the move if it does not.
func (t *turn) stepAssigned(ctx context.Context) error {
	move := t.Lease.Record.Move
	t.memory.moving = move
	canHandBack := move.Kind == record.Handover && t.decision().Of(move.From).Able

	if verdict := t.decision().Of(move.To); !verdict.Able {
		if canHandBack {
			return t.handBack(ctx, t.newMove(record.HandBack, verdict.Reason, move.To, move.From))
		}
		if target := t.decision().Target; target != "" {
			return t.assign(ctx, t.newMove(record.Failover, verdict.Reason, move.To, target))
		}
	}

	since := t.silentSince(t.Lease)
	if move.Careful {
		// The old holder's deadline does not wait for our doubts.
		since = t.Lease.Since
	}
	if !t.reached(since.Add(t.timings(move.To).PickupWindow())) {
		return nil
	}
	if canHandBack && move.Careful {
		next := t.newMove(record.HandBack, placement.FailedPickup, move.To, move.From)
		t.bench(next, move.To, placement.FailedPickup)
		return t.handBack(ctx, next)
	}
	// Trying the next node would restart every candidate's clock once more. A blank lets the first live one in.
	next := t.newMove(record.Release, placement.FailedPickup, move.To, "")
	t.bench(next, move.To, placement.FailedPickup)
	return t.writeHolder(ctx, next, "", 1)
}

func (t *turn) handBack(ctx context.Context, next record.Record) error {
	identity := t.Lease.Record.Move.FromIdentity
	if identity == "" {
		return t.assign(ctx, next)
	}
	next.Settled = t.SettledOn(next.Move.To)
	return t.writeHolder(ctx, next, identity, next.DurationSeconds)
}

// confirmMove closes the books on a move once a kube-vip has written the Lease again.
func (t *turn) confirmMove(holder string) {
	move := t.memory.moving
	t.memory.moving = record.Move{}
	if move.To == holder && t.leading.Load() {
		t.metrics.duration.WithLabelValues(string(move.Kind)).Observe(t.Lease.HeldSince.Sub(move.Started.Time).Seconds())
	}
}
