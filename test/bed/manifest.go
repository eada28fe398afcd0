package bed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DecodeManifest returns the objects of a YAML text, in their order.
func DecodeManifest(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("decode a manifest: %w", err)
		case len(object.Object) > 0:
			objects = append(objects, object)
		}
	}
}

// readManifest takes a relative path from the repository's root.
func readManifest(path string) ([]*unstructured.Unstructured, error) {
	if !filepath.IsAbs(path) {
		root, err := repositoryRoot()
		if err != nil {
			return nil, err
		}
		path = filepath.Join(root, path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read a manifest: %w", err)
	}
	return DecodeManifest(string(text))
}

func (b *Bed) applyFile(ctx context.Context, path string) error {
	objects, err := readManifest(path)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := b.apply(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// apply returns from a CustomResourceDefinition only once that is established.
func (b *Bed) apply(ctx context.Context, object *unstructured.Unstructured) error {
	configuration := client.ApplyConfigurationFromUnstructured(object.DeepCopy())
	if err := b.Client.Apply(ctx, configuration, client.FieldOwner("bed"), client.ForceOwnership); err != nil {
		return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	if object.GetKind() != "CustomResourceDefinition" {
		return nil
	}
	return b.APIServer.WaitUntil(ctx, func() error { return b.checkEstablished(ctx, object.DeepCopy()) })
}

func (b *Bed) checkEstablished(ctx context.Context, definition *unstructured.Unstructured) error {
	if err := b.Client.Get(ctx, client.ObjectKeyFromObject(definition), definition); err != nil {
		return err
	}
	conditions, _, _ := unstructured.NestedSlice(definition.Object, "status", "conditions")
	established := func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == "Established" && condition["status"] == "True"
	}
	if !slices.ContainsFunc(conditions, established) {
		return fmt.Errorf("%s is not established", definition.GetName())
	}
	// Clients find a kind through discovery, which follows a moment later.
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	_, err := b.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: kind})
	return err
}
