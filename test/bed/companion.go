package bed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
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
	accounts := b.Clientset.CoreV1().ServiceAccounts(ProductNamespace)
	token, err := accounts.CreateToken(ctx, productServiceAccount+"-"+name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("get the token of %s: %w", name, err)
	}
	c := &Companion{Config: rest.CopyConfig(b.Config), Kubeconfig: filepath.Join(b.Dir, name+".kubeconfig"), bed: b, name: name}
	c.Config.BearerToken = token.Status.Token
	account, err := kubernetes.NewForConfig(c.Config)
	if err := errors.Join(err, WriteKubeconfig(c.Kubeconfig, c.Config)); err != nil {
		return nil, err
	}
	return c, b.APIServer.WaitUntil(ctx, func() error {
		_, err := account.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}

func (b *Bed) applyFile(ctx context.Context, path string) error {
	root, err := repositoryRoot()
	if err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(root, path))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for decoder := yaml.NewYAMLOrJSONDecoder(file, 4096); err == nil; {
		object := &unstructured.Unstructured{}
		if err = decoder.Decode(&object.Object); err == nil && len(object.Object) > 0 {
			err = b.apply(ctx, object)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// New returns a process of the companion, which Restart starts. Its whole environment is env, so that nothing of
// the caller's can point it at a real system. It runs without leader election unless flags has --leader-elect.
func (c *Companion) New(env []string, flags ...string) (*Product, error) {
	path, pathErr := ProductBinary()
	metrics, metricsErr := FreeAddress(loopback)
	health, healthErr := FreeAddress(loopback)
	if err := errors.Join(pathErr, metricsErr, healthErr); err != nil {
		return nil, err
	}
	own := []string{
		c.name, "--kubeconfig=" + c.Kubeconfig, "--leader-elect=false",
		"--metrics-secure=false", "--metrics-bind-address=" + metrics, "--health-probe-bind-address=" + health,
	}
	process := c.bed.NewProcess(fmt.Sprintf("%s-%d", c.name, c.bed.next(c.name)), path, slices.Concat(own, flags)...)
	process.Env = append([]string{}, env...)
	return &Product{Process: process, MetricsAddress: metrics, HealthAddress: health}, nil
}
