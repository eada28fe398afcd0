package bed

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// ManifestPath is that of the install, from the repository's root.
const ManifestPath = "manifests/install.yaml"

// inputPolicies are the admission policies that check what users write.
var inputPolicies = []string{
	"kube-vip-balancer-annotations", "kube-vip-balancer-policies", "kube-vip-balancer-assignments",
}

// The identity that the manifest gives the product.
const (
	ProductNamespace      = "kube-vip-balancer"
	productServiceAccount = "kube-vip-balancer"
	ProductUser           = "system:serviceaccount:" + ProductNamespace + ":" + productServiceAccount
)

func (b *Bed) install(ctx context.Context) error {
	if b.options.NoManifest {
		return nil
	}
	return b.Install(ctx, ManifestPath)
}

// Install applies an install.yaml, or another over it, and signs in as its ServiceAccount. What checks annotations
// is kept for InstallWebhookConfigurations, so that a test can bring Services from before the install.
func (b *Bed) Install(ctx context.Context, path string) error {
	objects, err := readManifest(path)
	if err != nil {
		return err
	}
	b.webhookConfigurations = nil
	for _, object := range objects {
		if strings.HasSuffix(object.GetKind(), "WebhookConfiguration") || slices.Contains(inputPolicies, object.GetName()) {
			b.webhookConfigurations = append(b.webhookConfigurations, object)
			continue
		}
		// Kinds such as cert-manager's have no definition here.
		if err := b.apply(ctx, object); err != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	return b.signInProduct(ctx)
}

func (b *Bed) signInProduct(ctx context.Context) (err error) {
	b.ProductKubeconfig = filepath.Join(b.Dir, "product.kubeconfig")
	b.ProductConfig, err = b.SignIn(ctx, ProductNamespace, productServiceAccount)
	if err != nil {
		return err
	}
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

// SignIn returns the config of a ServiceAccount.
func (b *Bed) SignIn(ctx context.Context, namespace, account string) (*rest.Config, error) {
	// Long enough for a demo that is left running.
	const tokenLife = 30 * 24 * time.Hour
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = ptr.To(int64(tokenLife.Seconds()))
	token, err := b.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(
		ctx, account, request, metav1.CreateOptions{},
	)
	if err != nil {
		return nil, fmt.Errorf("get the token of %s: %w", account, err)
	}
	config := rest.CopyConfig(b.Config)
	config.BearerToken = token.Status.Token
	return config, nil
}
