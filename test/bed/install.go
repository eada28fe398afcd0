package bed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const manifestPath = "manifests/install.yaml"

// The identity that the manifest gives the product.
const (
	ProductNamespace      = "kube-vip-balancer"
	productServiceAccount = "kube-vip-balancer"
	ProductUser           = "system:serviceaccount:" + ProductNamespace + ":" + productServiceAccount
)

// manifest keeps the webhook configurations apart: they refuse annotated Services while no webhook runs.
type manifest struct {
	webhookConfigurations []*unstructured.Unstructured
	others                []*unstructured.Unstructured
}

func readManifest() (manifest, error) {
	var m manifest
	root, err := repositoryRoot()
	if err != nil {
		return m, err
	}
	text, err := os.ReadFile(filepath.Join(root, manifestPath))
	if err != nil {
		return m, fmt.Errorf("read the manifest: %w", err)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096)
	for {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return m, nil
		case err != nil:
			return m, fmt.Errorf("decode %s: %w", manifestPath, err)
		case strings.HasSuffix(object.GetKind(), "WebhookConfiguration"):
			m.webhookConfigurations = append(m.webhookConfigurations, object)
		case len(object.Object) > 0:
			m.others = append(m.others, object)
		}
	}
}

func (b *Bed) install(ctx context.Context) (err error) {
	if b.options.NoManifest {
		return nil
	}
	if b.manifest, err = readManifest(); err != nil {
		return err
	}
	for _, object := range b.manifest.others {
		// Kinds such as cert-manager's have no definition here.
		if err := b.apply(ctx, object); err != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	return b.signInProduct(ctx)
}

func (b *Bed) apply(ctx context.Context, object *unstructured.Unstructured) error {
	err := b.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("bed"), client.ForceOwnership)
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

func (b *Bed) signInProduct(ctx context.Context) error {
	// Long enough for a demo that is left running.
	const tokenLife = 30 * 24 * time.Hour
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(tokenLife.Seconds()))}}
	token, err := b.Clientset.CoreV1().ServiceAccounts(ProductNamespace).CreateToken(ctx, productServiceAccount, request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get the product's token: %w", err)
	}
	b.ProductConfig = rest.CopyConfig(b.Config)
	b.ProductConfig.BearerToken = token.Status.Token
	b.ProductKubeconfig = filepath.Join(b.Dir, "product.kubeconfig")
	if err := WriteKubeconfig(b.ProductKubeconfig, b.ProductConfig); err != nil {
		return err
	}
	product, err := kubernetes.NewForConfig(b.ProductConfig)
	if err != nil {
		return fmt.Errorf("connect as the product: %w", err)
	}
	// The authorizer learns of a new binding from a watch.
	return b.APIServer.WaitUntil(ctx, func() error {
		_, err := product.CoreV1().Services("").List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}
