package balancer

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// newMove returns the Lease's next record, with a move that starts now.
func (t *turn) newMove(kind record.Kind, reason placement.Reason, from, to string) record.Record {
	next := t.nextRecord()
	next.Failback = record.Failback{}
	next.Move = record.Move{Kind: kind, Reason: reason, From: from, To: to, Started: microTime(t.now)}
	if from != "" && t.Topology.NodeOf(t.Lease.LastHolder) == from {
		next.Move.FromIdentity, next.Move.FromIncarnation = t.Lease.LastHolder, t.kubeVip(from).Incarnation
	}
	return next
}

// assign writes the move's target as holder. Its kube-vip takes over when it next looks.
func (t *turn) assign(ctx context.Context, next record.Record) error {
	next.Settled = t.SettledOn(next.Move.To)
	return t.writeHolder(ctx, next, t.identity(next.Move.To).Name, next.DurationSeconds)
}

func (t *turn) identity(node string) snapshot.Identity {
	return t.Cluster.Identity(t.Key.Namespace, node, cmp.Or(t.Lease.LastHolder, t.Lease.Record.Move.FromIdentity))
}

func (t *turn) writeHolder(ctx context.Context, next record.Record, holder string, durationSeconds int32) error {
	if t.options.DryRun {
		t.noticeDryRun(next.Move)
		return nil
	}
	next.Move.Stamp = microTime(t.Clock.Now())
	after := t.withRecord(next)
	setHolder(after, holder, durationSeconds, next.Move.Stamp)
	written, err := t.write(ctx, after)
	if written {
		t.reportMove(ctx, next)
	}
	return err
}

func (t *turn) writeRecord(ctx context.Context, next record.Record) error {
	_, err := t.write(ctx, t.withRecord(next))
	return err
}

// abandon takes our marks off a Lease that is no longer ours to steer.
func (t *turn) abandon(ctx context.Context) error {
	if t.Lease == nil || !t.Lease.Adopted() || t.Topology.Fleet.IsGlobalLease(t.Key.Name) ||
		t.Lease.Phase == snapshot.Held && t.Lease.Node(t.Topology) == "" {
		return nil
	}
	after := t.Lease.Object.DeepCopy()
	delete(after.Annotations, record.Key)
	delete(after.Labels, record.ManagedLabel)
	if t.Lease.Phase == snapshot.Placeholder {
		setHolder(after, t.Lease.Record.Move.FromIdentity, max(t.Lease.Record.DurationSeconds, 1), microTime(t.now))
	}
	_, err := t.write(ctx, after)
	return err
}

func (t *turn) withRecord(next record.Record) *coordinationv1.Lease {
	after := t.Lease.Object.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, record.Key, next.Encode())
	if !strings.HasPrefix(after.Name, kubevip.LeasePrefix) {
		metav1.SetMetaDataLabel(&after.ObjectMeta, record.ManagedLabel, "true")
	}
	return after
}

func setHolder(lease *coordinationv1.Lease, holder string, durationSeconds int32, now metav1.MicroTime) {
	spec := &lease.Spec
	spec.HolderIdentity, spec.LeaseDurationSeconds, spec.AcquireTime, spec.RenewTime = &holder, &durationSeconds, &now, &now
	// kube-vip counts no transition when it finds its own name, so the count is ours to keep.
	if _, isPlaceholder := record.PlaceholderTarget(holder); holder != "" && !isPlaceholder {
		spec.LeaseTransitions = ptr.To(ptr.Deref(spec.LeaseTransitions, 0) + 1)
	}
}

func (t *turn) mayWrite() bool { return t.leading.Load() && !t.options.DryRun }

func (t *turn) write(ctx context.Context, after *coordinationv1.Lease) (written bool, err error) {
	if !t.mayWrite() {
		return false, nil
	}
	before := t.Lease.Object
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err = t.API.PatchLease(ctx, before, after)
	if err != nil && !isOvertaken(err) {
		t.warn(reasonWriteFailed, "", "Lease %s cannot be written: %v", t.Key, errorReason(err))
		return false, fmt.Errorf("writing Lease %s: %w", t.Key, err)
	}
	// Either way the cache is now behind, and acting on it again would only repeat the request.
	t.memory.overtaken, t.memory.overtakenAt = before.ResourceVersion, t.now
	t.Cluster.AwaitRenewal(t.Key, t.Lease)
	t.wakeAt(t.now.Add(writeTimeout))
	return err == nil, nil
}

// microTime rounds as the API server does, so that a stored time equals the one that was sent.
func microTime(t time.Time) metav1.MicroTime {
	return metav1.NewMicroTime(t.Truncate(time.Microsecond))
}
