package healer

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// awaitVIPs returns nil once every VIP that the balancer steers has left the node, and its clients have followed.
func (d *drainer) awaitVIPs(ctx context.Context) error {
	node := d.node
	seenHere := sets.New[types.UID]()
	var settling time.Duration
	err := d.retry(ctx, d.config.EvacuationTimeout, func(ctx context.Context) error {
		leases, err := d.api.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=" + corev1.NamespaceNodeLease})
		if err != nil {
			return fmt.Errorf("listing the Leases: %w", err)
		}
		var held []string
		for _, lease := range leases.Items {
			switch {
			case lease.Annotations[record.Key] == "":
			case dependsOn(&lease, node):
				held = append(held, lease.Namespace+"/"+lease.Name)
				seenHere.Insert(lease.UID)
			case seenHere.Has(lease.UID) || justLeft(&lease, node):
				settling = max(settling, settlingTime(&lease))
			}
		}
		if len(held) > 0 {
			return fmt.Errorf("the node still serves the VIPs of these Leases: %s", strings.Join(held, ", "))
		}
		return nil
	})
	pause(ctx, min(settling, d.config.EvacuationTimeout))
	return err
}

// settlingTime is how long clients may still come to the old holder after the new one has renewed. The old one
// announces the address until its deadline, which is within a Lease's duration, and the new one at its next tick.
func settlingTime(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second + kubevip.Instance{}.ARPTick()
}

// justLeft goes by the balancer's clock, and so leaves room for the move itself and for skew.
func justLeft(lease *coordinationv1.Lease, node *corev1.Node) bool {
	move := record.Read(lease).Move
	return move.From == node.Name && time.Since(move.Started.Time) < 3*settlingTime(lease)
}

func dependsOn(lease *coordinationv1.Lease, node *corev1.Node) bool {
	r, holder := record.Read(lease), ptr.Deref(lease.Spec.HolderIdentity, "")
	switch {
	case r.Wrote(lease):
		// In a handover the old holder serves on, although the Lease no longer names it.
		return r.Move.From == node.Name || r.Move.To == node.Name
	case holder == "":
		return false
	}
	// kube-vip may go by the node's short name, its long name, or one of the operator's choosing.
	return r.Settled.Node == node.Name || sameHost(holder, node.Name) || sameHost(holder, node.Labels[corev1.LabelHostname])
}

func sameHost(a, b string) bool {
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}
