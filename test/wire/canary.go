//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// canaryOn is a plain Service whose only pod is on one node. Its VIP shows that kube-vip there is at work.
func canaryOn(node string) *service { return &service{name: "canary-" + node} }

// startKubeVIP returns once each kube-vip is at work.
func (t *trial) startKubeVIP(ctx context.Context, nodes ...string) error {
	if t.stock {
		return t.startStock(ctx, nodes)
	}
	start := t.startWithCanary
	if t.layout.has(longNodeNames) {
		// No canary can single a node out, and its Lease would tell the product the node's short name.
		start = t.startUntilConnected
	}
	for _, node := range nodes {
		if err := start(ctx, t.nodes[node]); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) startUntilConnected(ctx context.Context, n *node) error {
	if err := n.startKubeVIP(ctx); err != nil {
		return err
	}
	return n.kubeVIP.WaitUntil(ctx, func() error { return n.checkConnected(t.apiPort) })
}

func (t *trial) startWithCanary(ctx context.Context, n *node) error {
	name, vip := canaryOn(n.name).name, vipAddress(t.number, maxServices+slices.Index(nodeNames, n.name))
	probing, stopProbing := context.WithCancel(ctx)
	defer stopProbing()
	t.recorder.forget(vip)
	t.prober.watch(probing, vip)

	podErr := t.bed.AddPod(ctx, bed.PodSpec{Namespace: t.namespace, Name: name, Node: n.name, App: name})
	_, serviceErr := t.bed.AddService(ctx, bed.ServiceSpec{Namespace: t.namespace, Name: name, VIP: vip.String()})
	err := errors.Join(podErr, serviceErr)
	// The one with the control-plane VIP has started with the cluster.
	if n.member == nil || !n.kubeVIPStarted {
		err = errors.Join(err, n.startKubeVIP(ctx))
	}
	if err != nil {
		return err
	}
	return n.kubeVIP.WaitUntil(ctx, func() error {
		if !slices.Contains(t.recorder.holders(vip), n.name) {
			return fmt.Errorf("%s does not answer for the address of %s", n.name, name)
		}
		return nil
	})
}

// removeCanary returns once the node has let go of the canary's Lease.
func (t *trial) removeCanary(ctx context.Context, node string) error {
	if t.stock {
		return nil
	}
	canary := canaryOn(node)
	err := errors.Join(
		t.bed.Client.Delete(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: canary.name}}),
		t.bed.DeletePod(ctx, t.namespace, canary.name),
	)
	if err != nil {
		return err
	}
	return t.nodes[node].kubeVIP.WaitUntil(ctx, func() error {
		holder, err := t.bed.LeaseHolder(ctx, t.namespace, canary.name)
		if holder == node {
			return fmt.Errorf("%s still holds the Lease of %s", node, canary.name)
		}
		return client.IgnoreNotFound(err)
	})
}
