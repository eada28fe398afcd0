package healer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/check"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

var (
	optOutLabels = []string{"kube-vip-balancer.io/exclude-from-healing",
		"remediation.medik8s.io/exclude-from-remediation"}
	keptAnnotations = append([]string{decide.RecordKey, placement.EvacuateKey, provider.MachineKey,
		provider.MachineNamespaceKey, scaleDownKey, ownScaleDownKey, hostPathPodKey}, provider.HandsOffKeys...)
)

// labelMark stands for an evacuation label, which is never the healer's to write.
const labelMark = "the label " + placement.EvacuateKey

// trim drops what the healer does not read. Of the field managers, it keeps those that own the cordon.
func trim(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
			CreationTimestamp: node.CreationTimestamp, Labels: node.Labels,
		},
		Spec:   corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, ProviderID: node.Spec.ProviderID},
		Status: corev1.NodeStatus{Conditions: node.Status.Conditions, Addresses: node.Status.Addresses},
	}
	for _, key := range keptAnnotations {
		if value, has := node.Annotations[key]; has {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, key, value)
		}
	}
	for _, entry := range node.ManagedFields {
		if entry.FieldsV1 == nil || bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			trimmed.ManagedFields = append(trimmed.ManagedFields, metav1.ManagedFieldsEntry{Manager: entry.Manager})
		}
	}
	return trimmed
}

// cachedNodes returns nodes that must not be changed.
func (h *healer) cachedNodes(ctx context.Context) ([]corev1.Node, error) {
	var list corev1.NodeList
	if err := h.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("reading the cached nodes: %w", err)
	}
	return list.Items, nil
}

// liveNodes asks the API server. A cache cannot tell that it is stale, or that it lacks the healer's last write.
func (h *healer) liveNodes(ctx context.Context) (nodes []corev1.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return h.api.CoreV1().Nodes().List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{Limit: 250}, func(node runtime.Object) error {
		nodes = append(nodes, *trim(node.(*corev1.Node)))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	return nodes, nil
}

// describe returns what the Nodes and the checks say, in the same order.
func (h *healer) describe(objects []corev1.Node, now time.Time) []decide.Node {
	nodes := make([]decide.Node, len(objects))
	for i, results := range h.checker.Results(objects, now) {
		object := &objects[i]
		nodes[i] = decide.Node{
			Name:         object.Name,
			State:        stateOf(object),
			CordonedBy:   cordonedBy(object),
			ControlPlane: check.IsControlPlane(object),
			Ready:        readiness(object) == corev1.ConditionTrue,
			Silent:       readiness(object) == corev1.ConditionUnknown,
			OptedOut:     optedOut(object),
			Results:      results,
		}
	}
	return nodes
}

func stateOf(node *corev1.Node) decide.State {
	state := decide.State{
		Record:      decide.ReadRecord(node.Annotations[decide.RecordKey]),
		Cordoned:    node.Spec.Unschedulable,
		HostPathPod: node.Annotations[hostPathPodKey],
	}
	switch {
	case placement.Evacuating(node.Annotations):
		state.Mark, state.Marked = node.Annotations[placement.EvacuateKey], true
	case placement.Evacuating(node.Labels):
		state.Mark, state.Marked = labelMark, true
	}
	return state
}

func cordonedBy(node *corev1.Node) decide.Writer {
	switch {
	case slices.ContainsFunc(node.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager != name }):
		return decide.SomebodyElse
	case len(node.ManagedFields) > 0:
		return decide.Healer
	}
	return decide.UnknownWriter
}

// readiness is Unknown once the kubelet has stopped answering.
func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return corev1.ConditionUnknown
}

func optedOut(node *corev1.Node) bool {
	return slices.ContainsFunc(optOutLabels, func(key string) bool {
		value, labelled := node.Labels[key]
		return labelled && !isFalse(value)
	}) || slices.ContainsFunc(provider.HandsOffKeys,
		func(key string) bool { return metav1.HasAnnotation(node.ObjectMeta, key) })
}

func isFalse(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "false") }

// write stores the record, the mark and the cordon together or not at all, and only over the Node that was judged.
func (h *healer) write(ctx context.Context, node *corev1.Node, state decide.State) error {
	// Not a diff of the trimmed Node: removing its last annotation would remove everybody's.
	annotations := map[string]any{decide.RecordKey: nil, placement.EvacuateKey: nil}
	if record := state.Record.Encode(); record != "" {
		annotations[decide.RecordKey] = record
	}
	if state.Marked && state.Mark != labelMark {
		annotations[placement.EvacuateKey] = state.Mark
	}
	if state.HostPathPod != "" {
		annotations[hostPathPodKey] = state.HostPathPod
	}
	maps.Copy(annotations, h.scaleDownChanges(node, state.Record))
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": node.ResourceVersion, "annotations": annotations},
		"spec":     map[string]any{"unschedulable": state.Cordoned},
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.PatchOptions{FieldManager: name}
	_, err = h.api.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, options)
	return err
}
