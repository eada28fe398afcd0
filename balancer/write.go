package balancer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// write is the one place that moves a VIP, or changes a Service or its Lease.
// A step is not done if another write came first.
func (b *Balancer) write(ctx context.Context, m *memory, facts move.Facts, step move.Step) (done bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var before client.Object
	switch step.Action {
	case move.Wait, move.CheckNode:
		return false, nil
	case move.AnnotateServices:
		return b.annotate(ctx, step.Annotation)
	case move.WriteAssignment, move.WriteFailback:
		before, err = facts.Assignment, b.writeAssignment(ctx, facts.Assignment, step.Assignment)
	default:
		lease := facts.Lease.Object
		before, err = lease, b.API.PatchLease(ctx, lease, changed(lease, step, record.MicroTime(b.Clock.Now())))
	}
	if err != nil && !isOvertaken(err) {
		return false, fmt.Errorf("writing %s: %w", written(facts, step), err)
	}
	m.outdated, m.outdatedAt = before, b.Clock.Now()
	return err == nil, nil
}

func (b *Balancer) writeAssignment(ctx context.Context, before, after *v1alpha1.VIPAssignment) error {
	wasDeleted := before != nil && before.ResourceVersion == ""
	var err error
	switch {
	case wasDeleted && after == nil:
	case wasDeleted:
		err = b.API.WriteAssignment(ctx, nil, after.DeepCopy())
	default:
		err = b.API.WriteAssignment(ctx, before, after)
	}
	if err == nil && before != nil {
		b.metrics.observeGap(before, cmp.Or(after, &v1alpha1.VIPAssignment{}))
	}
	return err
}

func written(facts move.Facts, step move.Step) string {
	if step.Assignment != nil {
		return "VIPAssignment " + step.Assignment.Name
	}
	return "Lease " + facts.Key.String()
}

// changed returns a Lease as a step leaves it.
func changed(before *coordinationv1.Lease, step move.Step, now metav1.MicroTime) *coordinationv1.Lease {
	lease := before.DeepCopy()
	spec := &lease.Spec
	if step.DurationSeconds > 0 {
		spec.HolderIdentity, spec.LeaseDurationSeconds = &step.Holder, &step.DurationSeconds
		spec.AcquireTime, spec.RenewTime, step.Record.Move.Stamp = &now, &now, now
		// kube-vip counts no transition when it finds its own name, so the count is ours to keep.
		if _, isPlaceholder := record.PlaceholderTarget(step.Holder); step.Holder != "" && !isPlaceholder {
			spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, 0) + 1)
		}
	}
	if step.Action == move.Abandon {
		delete(lease.Annotations, record.Key)
		delete(lease.Labels, record.ManagedLabel)
		return lease
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, record.Key, step.Record.Encode())
	if !strings.HasPrefix(lease.Name, kubevip.LeasePrefix) {
		metav1.SetMetaDataLabel(&lease.ObjectMeta, record.ManagedLabel, "true")
	}
	return lease
}

func (b *Balancer) annotate(ctx context.Context, annotation move.Annotation) (done bool, err error) {
	done = true
	for _, service := range annotation.Services {
		err := b.API.AnnotateService(ctx, service.Service, annotation.Key, annotation.Value)
		if err != nil && !isOvertaken(err) {
			return false, fmt.Errorf("annotating Service %s: %w", service.Key, err)
		}
		done = done && (err == nil || annotation.AnyChange)
	}
	return done, nil
}
