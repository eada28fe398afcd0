package bed

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// A Companion is a subcommand whose manifest in manifests/companions has been applied.
type Companion struct {
	// Config and Kubeconfig are those of the manifest's ServiceAccount.
	Config     *rest.Config
	Kubeconfig string

	bed  *Bed
	name string
}

// InstallCompanion applies a companion's manifest, and returns once its ServiceAccount may list nodes.
func (b *Bed) InstallCompanion(ctx context.Context, name string) (*Companion, error) {
	if err := b.applyFile(ctx, filepath.Join("manifests", "companions", name+".yaml")); err != nil {
		return nil, fmt.Errorf("install %s: %w", name, err)
	}
	config, err := b.SignIn(ctx, ProductNamespace, productServiceAccount+"-"+name)
	if err != nil {
		return nil, err
	}
	c := &Companion{Config: config, Kubeconfig: filepath.Join(b.Dir, name+".kubeconfig"), bed: b, name: name}
	account, err := kubernetes.NewForConfig(c.Config)
	if err := errors.Join(err, WriteKubeconfig(c.Kubeconfig, c.Config)); err != nil {
		return nil, err
	}
	return c, b.APIServer.WaitUntil(ctx, func() error {
		_, err := account.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}

// New returns a process of the companion, which Restart starts. Its whole environment is env, so that nothing of
// the caller's can point it at a real system. It runs without leader election unless flags has --leader-elect.
func (c *Companion) New(env []string, flags ...string) (*Product, error) {
	product, err := c.bed.newProduct(c.name, c.Kubeconfig, append([]string{"--leader-elect=false"}, flags...))
	if err != nil {
		return nil, err
	}
	product.Env = append([]string{}, env...)
	return product, nil
}
