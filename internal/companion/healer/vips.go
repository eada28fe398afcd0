package healer

import (
	"context"
	"fmt"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/evacuate"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// awaitVIPs returns nil once every VIP that the balancer places has left the node, and its clients have followed.
// It follows the cluster only for that long, so that a healthy cluster does not pay for it.
func (w *worker) awaitVIPs(ctx context.Context) error {
	var left []string
	err := w.retry(ctx, w.config.EvacuationTimeout, func(ctx context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		kinds, err := snapshot.Listable(ctx, w.restConfig, "", snapshot.OwnKinds()...)
		if err != nil {
			return err
		}
		kinds = append(kinds, snapshot.HolderKinds()...)
		cluster, err := snapshot.Follow(ctx, w.restConfig, w.namespace, snapshot.CacheOptions(w.namespace), kinds...)
		if err == nil {
			left, err = evacuate.Wait{Nodes: []string{w.node.Name}, Cluster: cluster}.Run(ctx)
		}
		return err
	})
	if len(left) > 0 {
		return fmt.Errorf("still waiting for %s", notice.Few(left))
	}
	return err
}
