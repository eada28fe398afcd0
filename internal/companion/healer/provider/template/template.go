// Package template hands a node to a remediator, by the protocol that medik8s and Cluster API share.
package template

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// Forbidden is set if the remediator may delete machines, and the config does not allow that.
	Forbidden bool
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
	if p.Forbidden {
		return fmt.Errorf("a %s may delete the node's machine and its disks; to allow that, set safety.replace-servers, "+
			"or set template.only-reboots if it never does", p.Template.RemediationKind())
	}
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
	if err := p.Client.List(ctx, list, client.InNamespace(p.Template.Namespace)); err != nil {
		return nil, fmt.Errorf("listing the remediations: %w", err)
	}
	return list.Items, nil
}

func isOurs(remediation *unstructured.Unstructured) bool {
	return remediation.GetLabels()[managedByKey] == managedBy
}

// Permits implements provider.Provider.
func (p Provider) Permits(ctx context.Context, node *corev1.Node, _ bool) error {
	_, err := p.ownersFor(ctx, node)
	return err
}

// ownersFor returns the owners of a node's remediation, if it may have one. Cluster API's remediators find their
// Machine that way. To medik8s's such an owner means that the request is Cluster API's, so they get none.
func (p Provider) ownersFor(ctx context.Context, node *corev1.Node) ([]metav1.OwnerReference, error) {
	remediations, err := p.list(ctx)
	for _, r := range remediations {
		if !isOurs(&r) && (r.GetName() == node.Name || r.GetAnnotations()[nodeNameKey] == node.Name) {
			return nil, provider.Refuse("the remediation %s is somebody else's", r.GetName())
		}
	}
	if err != nil || !strings.Contains(p.Template.APIVersion, ".cluster.x-k8s.io/") {
		return nil, err
	}
	machine, err := provider.MachineOf(ctx, p.Client, node)
	if err != nil {
		return nil, err
	}
	if machine == nil || machine.GetNamespace() != p.Template.Namespace {
		return nil, provider.Refuse("a %s needs the node's Machine in the namespace %s of this cluster",
			p.Template.RemediationKind(), p.Template.Namespace)
	}
	return []metav1.OwnerReference{
		{APIVersion: machine.GetAPIVersion(), Kind: machine.GetKind(), Name: machine.GetName(), UID: machine.GetUID()},
	}, nil
}

// Repair implements provider.Provider.
func (p Provider) Repair(ctx context.Context, node *corev1.Node, request provider.Request) (string, error) {
	attempt := provider.AttemptOf(node.Name, request.Started)
	spec, specErr := p.readSpec(ctx)
	owners, ownersErr := p.ownersFor(ctx, node)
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
		case !isOurs(existing):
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

// Follow implements provider.Provider.
func (p Provider) Follow(ctx context.Context, wanted provider.Wanted, _ []provider.Attempt,
) (provider.Outcomes, error) {
	remediations, errs := p.list(ctx)
	outcomes := provider.Outcomes{}
	for _, remediation := range remediations {
		if !isOurs(&remediation) {
			continue
		}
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

// outcomeOf reads medik8s's condition, and Metal3's phases. Metal3 reports no success: it waits to be deleted.
func outcomeOf(remediation *unstructured.Unstructured) (outcome decide.Outcome, concluded bool) {
	phase, _, _ := unstructured.NestedString(remediation.Object, "status", "phase")
	if phase == "Failed" || phase == "Deleting machine" {
		return decide.Outcome{Message: "Its phase is " + phase + "."}, true
	}
	status, message := provider.Condition(remediation, "Succeeded")
	return decide.Outcome{Succeeded: status == "True", Message: message}, status == "True" || status == "False"
}
