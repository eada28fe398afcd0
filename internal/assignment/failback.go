package assignment

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// KeepsFailback reports whether a managed View's failback is read from its VIPAssignment, and not from its Lease.
// After the global election has been turned off, that lasts until the balancer has copied it to the Lease.
func KeepsFailback(view snapshot.View) bool {
	return view.Assignment != nil &&
		(view.HasGlobalElection() || view.ByAgent && view.Lease == nil || view.Assignment.Status.Failback != nil)
}

// Record returns the record of a View's Lease, with the failback that its VIPAssignment keeps, if it does.
func Record(view snapshot.View) (r record.Record) {
	if view.Lease != nil {
		r = view.Lease.Record
	}
	if view.Assignment != nil && view.Assignment.Status.Failback != nil {
		kept, with := view.Assignment.Status.Failback, r
		with.Settled = record.Settled{Node: kept.SettledNode, Policy: kept.Policy}
		with.Failback = record.Failback{Node: kept.Node, At: ptr.Deref(kept.At, metav1.Time{})}
		// Copied to the Lease, one that is not valid would read as none, and so be copied for ever.
		if with.IsValid() {
			return with
		}
	}
	return r
}

// WithFailback returns a VIPAssignment that keeps the failback of a record.
func WithFailback(stored *v1alpha1.VIPAssignment, r record.Record) *v1alpha1.VIPAssignment {
	a := stored.DeepCopy()
	a.Status.Failback = &v1alpha1.Failback{SettledNode: r.Settled.Node, Policy: r.Settled.Policy, Node: r.Failback.Node}
	if r.Failback.Node != "" {
		a.Status.Failback.At = &r.Failback.At
	}
	return a
}
