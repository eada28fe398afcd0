package healer

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// findRival refuses if another healer looks after the node, or Cluster API says to leave it alone.
func (w *worker) findRival(ctx context.Context) error {
	return cmp.Or(w.findMagnumsHealer(ctx), w.findNodeHealthCheck(ctx), w.heedMachine(ctx))
}

// findMagnumsHealer looks for the two that Magnum installs under its label auto_healing_enabled.
func (w *worker) findMagnumsHealer(ctx context.Context) error {
	return cmp.Or(
		w.findInstalled(ctx, "DaemonSet", "magnum-auto-healer", &appsv1.DaemonSet{}),
		w.findInstalled(ctx, "Deployment", "draino", &appsv1.Deployment{}))
}

func (w *worker) findInstalled(ctx context.Context, kind, name string, into client.Object) error {
	key := client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}
	if err := w.live.Get(ctx, key, into); err != nil {
		return client.IgnoreNotFound(err)
	}
	return provider.Refuse("another healer is installed; delete the %s %s", kind, key)
}

func (w *worker) findNodeHealthCheck(ctx context.Context) error {
	checks := &unstructured.UnstructuredList{}
	checks.SetAPIVersion("remediation.medik8s.io/v1alpha1")
	checks.SetKind("NodeHealthCheckList")
	if err := w.live.List(ctx, checks); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("looking for another healer: %w", err)
	}
	for _, check := range checks.Items {
		var selector metav1.LabelSelector
		written, _, _ := unstructured.NestedMap(check.Object, "spec", "selector")
		unreadable := runtime.DefaultUnstructuredConverter.FromUnstructured(written, &selector)
		nodes, invalid := metav1.LabelSelectorAsSelector(&selector)
		if unreadable != nil || invalid != nil || nodes.Matches(labels.Set(w.node.Labels)) {
			return provider.Refuse("another healer looks after the node: NodeHealthCheck %s", check.GetName())
		}
	}
	return nil
}

func (w *worker) heedMachine(ctx context.Context) error {
	machine, err := provider.MachineOf(ctx, w.live, w.node)
	if machine == nil {
		return err
	}
	for _, key := range provider.HandsOffKeys {
		if _, has := machine.GetAnnotations()[key]; has {
			return provider.Refuse("Machine %s has the annotation %s", machine.GetName(), key)
		}
	}
	if status, _ := provider.Condition(machine, "Paused"); status == "True" {
		return provider.Refuse("Machine %s, or its Cluster, is paused", machine.GetName())
	}
	if status, _ := provider.Condition(machine, "HealthCheckSucceeded"); status != "" {
		return provider.Refuse("another healer looks after Machine %s: a MachineHealthCheck", machine.GetName())
	}
	return nil
}
