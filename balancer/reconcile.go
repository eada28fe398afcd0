package balancer

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// memory is what we keep about a Lease between turns. Losing it may delay a move, but never breaks one.
type memory struct {
	// overtaken is a resourceVersion that we know to be outdated, and overtakenAt when we learned that.
	overtaken   string
	overtakenAt time.Time
	// moving is the move that waits for its target to pick up.
	moving record.Move
	// betterSince has the nodes that outrank the holder, and since when they have without a break.
	betterSince  map[string]time.Time
	missingSince time.Time
	// correctedFor and suspectedFor are tenures, named by their start, that have been dealt with.
	correctedFor, suspectedFor time.Time
	// wokenFor is the start of the last move after which sleepers were woken.
	wokenFor    time.Time
	watchedNode string
	told        sets.Set[notice]
}

// turn is one look at one Lease. It makes at most one write to it.
type turn struct {
	*Balancer
	snapshot.View
	alarm
	memory  *memory
	notices []notice
	// awaited is the return to a better node that this turn found pending.
	awaited record.Failback
}

// ReconcileLease takes the next step for a Lease, and returns how soon to call it again, or 0.
// Calls for one Lease must not overlap.
func (b *Balancer) ReconcileLease(ctx context.Context, key snapshot.Key) (time.Duration, error) {
	if key == b.Cluster.StateKey() {
		return b.publishState(ctx)
	}
	t := &turn{Balancer: b, View: b.Cluster.View(key), alarm: alarm{now: b.Clock.Now()}, memory: b.recall(key)}
	if t.Lease != nil && t.Lease.Object.ResourceVersion == t.memory.overtaken && !t.reached(t.memory.overtakenAt.Add(writeTimeout)) {
		b.Cluster.AwaitRenewal(key, t.Lease)
		return t.wait, nil
	}
	t.updateWatch()
	err := t.step(ctx)
	t.tell()
	if t.Group == nil && len(t.LeftAlone) == 0 {
		b.forget(key)
	}
	return t.wait, err
}

func (t *turn) step(ctx context.Context) error {
	t.noticeSetup()
	if t.Group == nil {
		return t.abandon(ctx)
	}
	if !t.Group.Until.IsZero() {
		t.wakeAt(t.Group.Until)
	}
	if t.Lease == nil {
		t.noticeMissingLease()
		return nil
	}
	t.memory.missingSince = time.Time{}
	if t.Lease.Phase != snapshot.Held {
		t.memory.betterSince = nil
	}
	return errors.Join(t.stepPhase(ctx), t.wakeSleepers(ctx))
}

func (t *turn) stepPhase(ctx context.Context) error {
	switch t.Lease.Phase {
	case snapshot.Released:
		return t.stepReleased(ctx)
	case snapshot.Placeholder:
		return t.stepPlaceholder(ctx)
	case snapshot.Assigned:
		return t.stepAssigned(ctx)
	case snapshot.Held:
	}
	return t.stepHeld(ctx)
}

func (t *turn) stepHeld(ctx context.Context) error {
	holder := t.Lease.Node(t.Topology)
	if holder == "" {
		t.warn(reasonForeignHolder, "", "Lease %s is held by %q, which is not a node, so it is left alone. If that is kube-vip, set its vip_nodename from spec.nodeName.",
			t.Key, t.Lease.Holder())
		return nil
	}
	t.confirmMove(holder)
	if kind, reason := t.failure(holder); kind != "" {
		return t.failOver(ctx, kind, reason, holder)
	}
	if verdict := t.decision().Of(holder); !verdict.Able && !isBench(verdict.Reason) {
		// The holder is in doubt, and its silence will settle the matter.
		t.Cluster.AwaitRenewal(t.Key, t.Lease)
		return nil
	}
	target := t.handoverTarget(holder)
	if kept := t.upToDate(holder); t.mayWrite() && t.worthRecording(holder, kept) {
		return t.writeRecord(ctx, kept)
	}
	if target != "" {
		return t.startHandover(ctx, holder, target)
	}
	return t.tendServices(ctx, holder)
}

// isBench reports whether a reason comes from the Lease's own record, where a live holder disproves it.
func isBench(reason placement.Reason) bool {
	return reason == placement.FailedPickup || reason == placement.LeaseExpired || reason == placement.StoppedCompeting
}

func (t *turn) decision() placement.Decision { return t.Group.Decision }

func (t *turn) timings(node string) kubevip.Timings { return t.Topology.Timings(node, t.Lease.Seen) }

func (t *turn) kubeVip(node string) kubevip.Instance { return t.Topology.Fleet.On(node) }

func (b *Balancer) recall(key snapshot.Key) *memory {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.memories[key] == nil {
		b.memories[key] = &memory{}
	}
	return b.memories[key]
}

func (b *Balancer) forget(key snapshot.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.memories, key)
}
