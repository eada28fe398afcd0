//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const (
	productRepository = "localhost/mine/kube-vip-balancer"
	answerImage       = "localhost/answer:1"
	stampedVersion    = "0.0.0-cluster"
	publicCAs         = "/etc/ssl/certs/ca-certificates.crt"
)

func (c *cluster) imageDir() string { return filepath.Join(c.scratch, "images") }

// buildImages publishes the product, and writes the archives that every node imports.
func (c *cluster) buildImages(t *testing.T) {
	require.NoError(t, os.Mkdir(c.imageDir(), 0o755))
	// A store of its own keeps the imitation of the Go image away from real builds.
	store := filepath.Join(c.scratch, "storage.conf")
	writeFile(t, store, fmt.Sprintf("[storage]\ndriver = \"overlay\"\nrunroot = \"/run/containers\"\ngraphroot = %q\n",
		filepath.Join(c.scratch, "store")))
	t.Setenv("CONTAINERS_STORAGE_CONF", store)
	// buildah keeps a cache here whatever its store is.
	if _, err := os.Stat("/var/lib/containers"); err == nil {
		require.NoError(t, syscall.Mount("tmpfs", "/var/lib/containers", "tmpfs", 0, ""))
	}

	kubeVIP := operator.Setting(t, "KUBE_VIP_BIN")
	about := operator.Run(t, kubeVIP, "version")
	t.Log("kube-vip:", strings.Join(strings.Fields(about), " "))
	c.kubeVIPImage = "localhost/kube-vip:" + find(t, `Version:\s+(\S+)`, about)
	productImage := productRepository + ":" + find(t, `appVersion: (\S+)`, readFile(t, "manifests/chart/Chart.yaml"))

	packImage(t, c.kubeVIPImage, kubeVIP, "/kube-vip", nil)
	packImage(t, answerImage, operator.Path(t, "bin/answer"), "/answer", nil)
	c.installCommand = find(t, `(?m)^helm (.*)$`, publish(t))
	// The plain manifests take the same image under another name, without a registry.
	operator.Run(t, "buildah", "tag", publishedImage, productImage)
	for i, image := range []string{c.kubeVIPImage, answerImage, productImage} {
		operator.Run(t, "buildah", "push", image, fmt.Sprintf("docker-archive:%s/%d.tar:%s", c.imageDir(), i, image))
	}
}

// publish runs the Dockerfile's steps without a network. In place of the Go image there is one with
// only a shell and the public CAs, on which this machine's toolchain and caches are mounted.
func publish(t *testing.T) (output string) {
	builder := find(t, `FROM .*(golang:\S+)`, readFile(t, "Dockerfile"))
	settings := []string{"--env=GOPROXY=off", "--env=TMPDIR=/"}
	flags := "--pull-never --isolation chroot"
	// Each keeps its path, which is part of the key of what is in the build cache.
	for name, mode := range map[string]string{"GOROOT": "ro", "GOMODCACHE": "ro", "GOCACHE": "rw"} {
		folder := strings.TrimSpace(operator.Run(t, "go", "env", name))
		settings = append(settings, "--env="+name+"="+folder)
		flags += fmt.Sprintf(" -v '%[1]s:%[1]s:%s'", folder, mode)
		if name == "GOROOT" {
			settings = append(settings, "--env=PATH=/bin:"+filepath.Join(folder, "bin"))
		}
	}
	packImage(t, builder, "/bin/sh", "/bin/sh", []string{publicCAs}, settings...)
	return operator.Run(t, "make", "-C", operator.Path(t, "."), "publish", "REGISTRY=http://"+registryPath+"/",
		"IMAGE_TOOL=buildah", "VERSION="+stampedVersion, "IMAGE_FLAGS="+flags)
}

// packImage makes an image of one program, the libraries that it needs, and extra files of this machine.
func packImage(t *testing.T, image, program, destination string, extras []string, settings ...string) {
	container := strings.TrimSpace(operator.Run(t, "buildah", "from", "scratch"))
	// ldd fails on a static program.
	libraries, _ := operator.Try(t.Context(), "ldd", program)
	files := map[string]string{destination: program}
	for _, path := range append(regexp.MustCompile(`/\S+`).FindAllString(libraries, -1), extras...) {
		files[path] = path
	}
	for destination, source := range files {
		source, err := filepath.EvalSymlinks(source)
		require.NoError(t, err)
		operator.Run(t, "buildah", "copy", container, source, destination)
	}
	config := append([]string{"config", fmt.Sprintf("--entrypoint=[%q]", destination)}, settings...)
	operator.Run(t, "buildah", append(config, container)...)
	operator.Run(t, "buildah", "commit", "--rm", container, image)
}

func readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(operator.Path(t, name))
	require.NoError(t, err)
	return string(text)
}

// find returns what the pattern's group matches.
func find(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(t, match, "no %s in:\n%s", pattern, text)
	return match[1]
}
