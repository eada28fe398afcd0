// Package template hands a node to a remediator, by the protocol that medik8s and Cluster API share.
package template

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

const (
	managedByKey, managedBy = "app.kubernetes.io/managed-by", "kube-vip-balancer-healer"
	attemptKey              = "kube-vip-balancer.io/attempt-started"
	nodeNameKey             = "remediation.medik8s.io/node-name"
	templateNameKey         = "remediation.medik8s.io/template-name"
)

// Provider creates a remediation for each attempt.
type Provider struct {
	Template config.Template
	// Client must not be cached.
	Client client.Client
}

func (p Provider) object(kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(schema.FromAPIVersionAndKind(p.Template.APIVersion, kind))
	object.SetNamespace(p.Template.Namespace)
	object.SetName(name)
	return object
}

// Enabled keeps a node from being drained for a repair that could not be requested.
func (p Provider) Enabled(ctx context.Context) error {
	if _, err := p.readSpec(ctx); err != nil {
		return err
	}
	_, err := p.list(ctx)
	return err
}

func (p Provider) readSpec(ctx context.Context) (map[string]any, error) {
	template := p.object(p.Template.Kind, p.Template.Name)
	if err := p.Client.Get(ctx, client.ObjectKeyFromObject(template), template); err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	if _, found, _ := unstructured.NestedMap(template.Object, "spec", "template"); !found {
		return nil, fmt.Errorf("%s %s has no spec.template", p.Template.Kind, p.Template.Name)
	}
	spec, found, err := unstructured.NestedMap(template.Object, "spec", "template", "spec")
	if !found {
		spec = map[string]any{}
	}
	return spec, err
}

func (p Provider) list(ctx context.Context) ([]unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(schema.FromAPIVersionAndKind(p.Template.APIVersion, p.Template.RemediationKind()+"List"))
	ours := client.MatchingLabels{managedByKey: managedBy}
	if err := p.Client.List(ctx, list, client.InNamespace(p.Template.Namespace), ours); err != nil {
		return nil, fmt.Errorf("listing the remediations: %w", err)
	}
	return list.Items, nil
}

// Repair implements provider.Provider.
func (p Provider) Repair(ctx context.Context, node *corev1.Node, request provider.Request) (string, error) {
	attempt := provider.AttemptOf(node.Name, request.Started)
	spec, specErr := p.readSpec(ctx)
	owners, ownersErr := p.machineOf(ctx, node)
	if err := errors.Join(specErr, ownersErr); err != nil {
		return "", err
	}
	remediation := p.object(p.Template.RemediationKind(), node.Name)
	remediation.Object["spec"] = spec
	remediation.SetOwnerReferences(owners)
	remediation.SetLabels(map[string]string{managedByKey: managedBy})
	remediation.SetAnnotations(map[string]string{
		attemptKey: attempt.Started, nodeNameKey: node.Name, templateNameKey: p.Template.Name})
	name := fmt.Sprintf("%s %s/%s", remediation.GetKind(), remediation.GetNamespace(), node.Name)

	// The last attempt's remediation has the same name, and its finalizer may keep it for a while.
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		existing := p.object(remediation.GetKind(), node.Name)
		switch err := p.Client.Get(ctx, client.ObjectKeyFromObject(existing), existing); {
		case apierrors.IsNotFound(err):
			return true, p.Client.Create(ctx, remediation)
		case err != nil:
			return false, err
		case existing.GetLabels()[managedByKey] != managedBy:
			return false, errors.New("it exists, and is somebody else's")
		case attemptOf(existing) == attempt:
			return true, nil
		}
		return false, p.remove(ctx, existing)
	})
	if err != nil {
		return "", fmt.Errorf("creating %s: %w", name, err)
	}
	return "created " + name, nil
}

// machineOf returns the owner by which Cluster API's remediators find their Machine, if it is in this cluster.
func (p Provider) machineOf(ctx context.Context, node *corev1.Node) ([]metav1.OwnerReference, error) {
	name := node.Annotations[provider.MachineKey]
	if name == "" || node.Annotations[provider.MachineNamespaceKey] != p.Template.Namespace {
		return nil, nil
	}
	machine := p.object("Machine", name)
	mapping, err := p.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: "cluster.x-k8s.io", Kind: "Machine"})
	if err == nil {
		machine.SetGroupVersionKind(mapping.GroupVersionKind)
		err = p.Client.Get(ctx, client.ObjectKeyFromObject(machine), machine)
	}
	switch {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the node's Machine: %w", err)
	}
	// A kubelet can annotate its own Node, and must not get another machine repaired that way.
	if owned, _, _ := unstructured.NestedString(machine.Object, "status", "nodeRef", "name"); owned != node.Name {
		return nil, fmt.Errorf("the node names Machine %s, whose node is %q", name, owned)
	}
	owner := metav1.OwnerReference{APIVersion: machine.GetAPIVersion(), Kind: "Machine", Name: name, UID: machine.GetUID()}
	return []metav1.OwnerReference{owner}, nil
}

// Follow implements provider.Provider.
func (p Provider) Follow(ctx context.Context, wanted provider.Wanted) (provider.Outcomes, error) {
	remediations, errs := p.list(ctx)
	outcomes := provider.Outcomes{}
	for _, remediation := range remediations {
		keep, err := wanted(ctx, attemptOf(&remediation))
		if err == nil && !keep {
			err = p.remove(ctx, &remediation)
		}
		errs = errors.Join(errs, err)
		if outcome, concluded := outcomeOf(&remediation); concluded {
			outcomes[attemptOf(&remediation)] = outcome
		}
	}
	return outcomes, errs
}

// Report has nobody to tell.
func (Provider) Report(context.Context, func(context.Context) map[string]string) error { return nil }

func (p Provider) remove(ctx context.Context, remediation *unstructured.Unstructured) error {
	if remediation.GetDeletionTimestamp() != nil {
		return nil
	}
	err := p.Client.Delete(ctx, remediation, client.Preconditions{UID: ptr.To(remediation.GetUID())})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the remediation of %s: %w", remediation.GetName(), err)
	}
	return nil
}

func attemptOf(remediation *unstructured.Unstructured) provider.Attempt {
	return provider.Attempt{Node: remediation.GetName(), Started: remediation.GetAnnotations()[attemptKey]}
}

func outcomeOf(remediation *unstructured.Unstructured) (outcome decide.Outcome, concluded bool) {
	conditions, _, _ := unstructured.NestedSlice(remediation.Object, "status", "conditions")
	for _, each := range conditions {
		condition, _ := each.(map[string]any)
		if status := condition["status"]; condition["type"] == "Succeeded" && (status == "True" || status == "False") {
			message, _ := condition["message"].(string)
			return decide.Outcome{Succeeded: status == "True", Message: message}, true
		}
	}
	return outcome, false
}
