package healer

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/evacuate"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// awaitVIPs returns nil once every VIP that the balancer places has left the node, and its clients have followed.
func (d *drainer) awaitVIPs(ctx context.Context) error {
	var left []string
	err := d.retry(ctx, d.config.EvacuationTimeout, func(ctx context.Context) (err error) {
		left, err = evacuate.Wait{Nodes: []string{d.node.Name}, List: d.listVIPs}.Run(ctx)
		return err
	})
	if len(left) > 0 {
		return fmt.Errorf("still waiting for %s", notice.Few(left))
	}
	return err
}

// listVIPs starts to watch the assignments at the first repair, so that a healthy cluster does not pay for them.
func (d *drainer) listVIPs(ctx context.Context) (vips []evacuate.VIP, err error) {
	var list v1alpha1.VIPAssignmentList
	if _, err = d.cache.GetInformer(ctx, &v1alpha1.VIPAssignment{}); err == nil {
		err = d.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the VIPAssignments: %w", err)
	}
	for _, stored := range list.Items {
		location := assignment.Locate(snapshot.View{Assignment: &stored}, time.Now(), time.Time{})
		vips = append(vips, evacuate.VIP{Name: stored.Status.ServiceNames, Location: location})
	}
	return vips, nil
}
