package bed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// controlPlaneFolder is where the Makefile builds to, within the user's cache folder.
const controlPlaneFolder = "kube-vip-balancer/k8s-v1.37.2-etcd-v3.7.4"

// controlPlaneBinary goes by envtest's variables: TEST_ASSET_KUBE_APISERVER and its like each name one program, and
// KUBEBUILDER_ASSETS names a folder of them all.
func controlPlaneBinary(name string) (string, error) {
	if path := os.Getenv("TEST_ASSET_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))); path != "" {
		return path, nil
	}
	folder := os.Getenv("KUBEBUILDER_ASSETS")
	if folder == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find %s: %w", name, err)
		}
		folder = filepath.Join(cache, controlPlaneFolder)
	}
	path := filepath.Join(folder, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf(
			"%w: run `make test`, which builds the control plane, or set KUBEBUILDER_ASSETS to a folder that has it", err,
		)
	}
	return path, nil
}

// ProductBinary returns KUBE_VIP_BALANCER_BIN, or else builds the product once.
func ProductBinary() (string, error) {
	if path := os.Getenv("KUBE_VIP_BALANCER_BIN"); path != "" {
		return filepath.Abs(path)
	}
	return buildProduct()
}

var buildProduct = sync.OnceValues(func() (string, error) {
	root, err := repositoryRoot()
	if err != nil {
		return "", err
	}
	// A fixed path lets go build skip the link when nothing changed. It is not `make build`'s, which has a version.
	path := filepath.Join(root, "bin", "test", "kube-vip-balancer")
	build := exec.Command("go", "build", "-o", path, "./cmd/kube-vip-balancer")
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the product: %w\n%s", err, output)
	}
	return path, nil
})

func repositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the repository: %w", err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ManifestPath)); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no " + ManifestPath + " in or above the working directory: run from within the repository")
}
