package bed

import (
	"context"
	"errors"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// Schemas returns that of each of the manifest's CRDs, by kind.
func Schemas() (map[string]apiextensionsv1.JSONSchemaProps, error) {
	definitions, err := readDefinitions()
	schemas := map[string]apiextensionsv1.JSONSchemaProps{}
	for _, object := range definitions {
		var definition apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &definition); err != nil {
			return nil, err
		}
		schemas[definition.Spec.Names.Kind] = *definition.Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	return schemas, err
}

// DropValidationRules makes the CRDs accept what those of 0.2.0 did, so that a test can store such objects.
func (b *Bed) DropValidationRules(ctx context.Context) error { return b.applyDefinitions(ctx, false) }

// RestoreValidationRules undoes DropValidationRules, as an upgrade does.
func (b *Bed) RestoreValidationRules(ctx context.Context) error { return b.applyDefinitions(ctx, true) }

func (b *Bed) applyDefinitions(ctx context.Context, withRules bool) error {
	definitions, err := readDefinitions()
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		if !withRules {
			dropRules(definition.Object)
		}
		if err := b.apply(ctx, definition); err != nil {
			return err
		}
	}
	return b.APIServer.WaitUntil(ctx, func() error {
		for _, probe := range objectsThatBreakARule() {
			if err := b.Client.Create(ctx, probe, client.DryRunAll); (err != nil) != withRules {
				return errors.Join(errors.New("the CRDs have not taken effect"), err)
			}
		}
		return nil
	})
}

func objectsThatBreakARule() []client.Object {
	named := metav1.ObjectMeta{Name: "probe"}
	return []client.Object{
		&v1alpha1.VIPPolicy{ObjectMeta: named, Spec: v1alpha1.VIPPolicySpec{AllowedNodes: &metav1.LabelSelector{}}},
		&v1alpha1.VIPAssignment{ObjectMeta: named, Spec: v1alpha1.VIPAssignmentSpec{
			Addresses: []string{"192.0.2.1"}, Services: []v1alpha1.ServiceReference{},
		}},
	}
}

func readDefinitions() (definitions []*unstructured.Unstructured, err error) {
	objects, err := readManifest(ManifestPath)
	for _, object := range objects {
		if object.GetKind() == "CustomResourceDefinition" {
			definitions = append(definitions, object)
		}
	}
	return definitions, err
}

func dropRules(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropRules(item)
		}
	case map[string]any:
		delete(value, "x-kubernetes-validations")
		delete(value, "nullable")
		for _, field := range value {
			dropRules(field)
		}
	}
}
