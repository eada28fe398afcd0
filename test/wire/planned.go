//go:build linux

package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	n2First, n1First = "n2, n3, n1", "n1, n2, n3"
	// evacuateAnnotation is spelt out here, so that renaming it in the product fails the suite.
	evacuateAnnotation = "kubeVipBalanceEvacuate"
)

func (t *trial) setPriority(ctx context.Context, s *service, order string) error {
	s.due = time.Now()
	return t.bed.UpdateService(ctx, t.namespace, s.name, func(service *corev1.Service) {
		service.Annotations[bed.PriorityAnnotation] = order
	})
}

// setPriorities edits them all at once.
func (t *trial) setPriorities(ctx context.Context, order string) error {
	return t.staggered(ctx, 0, func(s *service) error { return t.setPriority(ctx, s, order) })
}

var evacuates = evacuatesTo(n3, n2)

func evacuatesTo(node, next string) script {
	return func(ctx context.Context, t *trial) error {
		t.startMeasuring()
		if err := t.nodes[node].kubelet.Update(ctx, markEvacuating); err != nil {
			return err
		}
		return t.finishMeasuring(ctx, ending{right: next})
	}
}

func markEvacuating(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, evacuateAnnotation, "true")
}

// priorityEdited follows an evacuation, so the connections that began on n3 make their second move. It watches until
// kube-vip has followed, which adds the address on one node and removes it on two.
func priorityEdited(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.setPriorities(ctx, n1First); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n1, watch: t.opts.timings.RenewDeadline + t.opts.timings.RetryPeriod})
}
