package provider

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cluster API's annotations on a Node, which lead to its Machine.
const (
	MachineKey          = "cluster.x-k8s.io/machine"
	MachineNamespaceKey = "cluster.x-k8s.io/cluster-namespace"
)

// HandsOffKeys are Cluster API's annotations against remediation. Their values do not count.
var HandsOffKeys = []string{"cluster.x-k8s.io/skip-remediation", "cluster.x-k8s.io/paused"}

// MachineOf returns a node's Cluster API Machine, or nil if that is not in this cluster.
func MachineOf(ctx context.Context, reader client.Client, node *corev1.Node) (*unstructured.Unstructured, error) {
	key := client.ObjectKey{Namespace: node.Annotations[MachineNamespaceKey], Name: node.Annotations[MachineKey]}
	if key.Name == "" || key.Namespace == "" {
		return nil, nil
	}
	machine := &unstructured.Unstructured{}
	mapping, err := reader.RESTMapper().RESTMapping(schema.GroupKind{Group: "cluster.x-k8s.io", Kind: "Machine"})
	if err == nil {
		machine.SetGroupVersionKind(mapping.GroupVersionKind)
		err = reader.Get(ctx, key, machine)
	}
	switch {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the node's Machine: %w", err)
	}
	// A kubelet can annotate its own Node, and must not get another machine repaired that way.
	if owned, _, _ := unstructured.NestedString(machine.Object, "status", "nodeRef", "name"); owned != node.Name {
		return nil, Refuse("the node names Machine %s, whose node is %q", key.Name, owned)
	}
	return machine, nil
}

// Condition returns a condition of another project's object. Its status is "" if there is none.
func Condition(object *unstructured.Unstructured, conditionType string) (status, message string) {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, each := range conditions {
		if condition, _ := each.(map[string]any); condition["type"] == conditionType {
			status, _ = condition["status"].(string)
			message, _ = condition["message"].(string)
		}
	}
	return status, message
}
