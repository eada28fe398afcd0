package balancer

import (
	"context"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// A kube-vip that only restarts its election claims the Lease again at once.
const reclaimGrace = time.Second

// failure says whether and why the holder must be replaced at once.
func (t *turn) failure(holder string) (record.Kind, placement.Reason) {
	verdict, timings := t.decision().Of(holder), t.timings(holder)
	since := t.silentSince(t.Lease)
	switch {
	case verdict.Able || isBench(verdict.Reason):
	case verdict.Reason == placement.NodeSilent:
		// A holder that lost only the API server still serves, so it keeps the Lease until that runs out.
		if t.Topology.State.Silent[holder].Unreachable && t.now.Before(since.Add(timings.Duration)) {
			return record.EarlyFailover, verdict.Reason
		}
	case verdict.Reason == placement.KubeVipAbsent && !t.Cluster.Life(holder).HadPod:
		// It may run outside Kubernetes. One renewal will tell.
		if t.reached(since.Add(timings.RetryPeriod + renewalSlack)) {
			return record.Failover, verdict.Reason
		}
	default:
		return record.Failover, verdict.Reason
	}
	if !t.now.Before(since.Add(timings.Duration)) {
		return record.Failover, placement.LeaseExpired
	}
	return "", ""
}

func (t *turn) failOver(ctx context.Context, kind record.Kind, reason placement.Reason, holder string) error {
	target := t.decision().TargetWithout(holder)
	if target == "" || !t.leading.Load() {
		t.Cluster.AwaitRenewal(t.Key, t.Lease)
		return nil
	}
	// The second witness: if the target does not answer either, the silence says more about us than about the holder.
	if kind == record.EarlyFailover && !t.answers(ctx, target) {
		t.wakeAt(t.now.Add(evidenceLife))
		return nil
	}
	next := t.newMove(kind, reason, holder, target)
	if t.decision().Of(holder).Able {
		t.bench(next, holder, reason)
	}
	return t.assign(ctx, next)
}

// stepReleased fills a vacancy that has just opened, so that the target need not win an election for it.
// An old vacancy means that no kube-vip wants the Lease yet, and the gate will do when one does.
func (t *turn) stepReleased(ctx context.Context) error {
	releaser, target := t.Topology.NodeOf(t.Lease.LastHolder), t.decision().Target
	fresh := t.Lease.Witnessed && t.now.Before(t.Lease.Since.Add(t.timings(target).PickupWindow()))
	if !fresh || t.Lease.Open() || releaser == "" || target == "" || !t.Group.HasEndpoints {
		return nil
	}
	if pending := t.memory.moving; pending.To == target {
		// The old holder blanked our write on its way out.
		next := t.nextRecord()
		next.Move = pending
		return t.assign(ctx, next)
	}
	verdict := t.decision().Of(releaser)
	if !verdict.Able {
		return t.assign(ctx, t.newMove(record.Failover, verdict.Reason, releaser, target))
	}
	grace := reclaimGrace
	// The holder before it may have done the blanking, late, on its way out. The next renewal then undoes it.
	if timings := t.timings(releaser); t.Lease.Succeeded && t.Lease.Since.Sub(t.Lease.HeldSince) < 2*timings.Linger() {
		grace = timings.RetryPeriod + renewalSlack
	}
	if !t.reached(t.Lease.Since.Add(grace)) {
		return nil
	}
	// Its kube-vip has stopped, and its pod does not show that yet.
	if target = t.decision().TargetWithout(releaser); target == "" {
		return nil
	}
	next := t.newMove(record.Failover, placement.StoppedCompeting, releaser, target)
	t.bench(next, releaser, placement.StoppedCompeting)
	return t.assign(ctx, next)
}
