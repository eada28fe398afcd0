package balancer

import (
	"context"
	"fmt"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// These go into the condition Ready of a pod that is withdrawn.
	withdrawnReason  = "NodeUnreachable"
	withdrawnMessage = "kube-vip-balancer found the node dead. The kubelet undoes this if the node is alive."
	// withdrawWorkers leave most of the API server to the moves of the same node's VIPs.
	withdrawWorkers = 8
)

// withdrawsPods needs the probes and the agents, which together show that a node is dead.
func (b *Balancer) withdrawsPods() bool {
	return b.options.WithdrawPods && b.options.EarlyFailover && !b.options.NoAgents && !b.options.DryRun
}

// withdrawPods does for a dead node's pods what the node controller would do some 50 s later. It logs a failure, and
// is called again for the pods that are left.
func (b *Balancer) withdrawPods(ctx context.Context, node string, pods []snapshot.BackingPod) {
	if !b.speaksForCluster() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	withdrawn, failures := make([]bool, len(pods)), make([]error, len(pods))
	workqueue.ParallelizeUntil(ctx, withdrawWorkers, len(pods), func(i int) {
		withdrawn[i], failures[i] = b.API.WithdrawPod(ctx, pods[i].Key, node)
	})
	names := map[*snapshot.Service][]string{}
	for i, pod := range pods {
		if failures[i] != nil && !isOvertaken(failures[i]) {
			log.FromContext(ctx).Error(failures[i], "Cannot withdraw a pod of a dead node", "pod", pod.Key, "node", node)
		}
		if !withdrawn[i] {
			continue
		}
		log.FromContext(ctx).Info("Withdrew a pod of a dead node", "pod", pod.Key, "node", node)
		b.metrics.withdrawals.Inc()
		for _, service := range pod.Services {
			names[service] = append(names[service], pod.Key.Name)
		}
	}
	for service, pods := range names {
		b.emit(notice.Notice{
			Warning: true, Reason: "PodsWithdrawn", Node: node,
			Note: fmt.Sprintf("Node %s is dead, so its pods were marked as not ready: %s. "+
				"Its kubelet undoes that if it is alive.", node, notice.Few(pods)),
		}, service)
	}
}
