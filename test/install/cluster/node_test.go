//go:build linux && cluster

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const containerdConfig = `version = 2
[plugins."io.containerd.internal.v1.opt"]
  path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = %q
    conf_dir = %q
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = %q
`

// ptp routes every packet, so kube-proxy needs no bridge filtering. The addresses in use are forgotten at a reboot.
const cniConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/cni-addresses", "routes": [{"dst": "0.0.0.0/0"}]}}]}`

// A node is containerd, a kubelet and kube-proxy under one PID 1.
type node struct {
	name, address, podRange string
	init                    *bed.Process
}

func (c *cluster) addNode(t *testing.T, number int) {
	n := &node{
		name:     fmt.Sprint("node-", number),
		address:  fmt.Sprint("10.77.1.", number),
		podRange: fmt.Sprintf("10.244.%d.0/24", number),
	}
	state, logs := filepath.Join(c.scratch, n.name), filepath.Join(c.bed.Dir, n.name)
	require.NoError(t, os.MkdirAll(logs, 0o755))
	cni := filepath.Join(state, "cni")
	writeFile(t, filepath.Join(cni, "pods.conflist"), fmt.Sprintf(cniConfig, n.podRange))
	registries := filepath.Join(state, "registries")
	writeFile(t, filepath.Join(registries, registryAddress, "hosts.toml"),
		fmt.Sprintf("[host.%q]\n", "http://"+registryAddress))
	writeFile(t, filepath.Join(state, "containerd.toml"),
		fmt.Sprintf(containerdConfig, answerImage, cmp.Or(os.Getenv("CNI_PATH"), "/usr/lib/cni"), cni, registries))
	cgroups, err := addCgroups(filepath.Base(c.bed.Dir), n.name)
	require.NoError(t, err)

	boot := operator.Path(t, "test/install/cluster/testdata/boot.sh")
	args := []string{"--pid", "--fork", "--kill-child", "--mount-proc", "sh", boot, n.name, n.address}
	n.init = c.bed.NewProcess(n.name, "unshare", append(args, cgroups...)...)
	n.init.Env = []string{
		"PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + c.bed.Kubeconfig,
		"NODE_STATE=" + state, "NODE_LOGS=" + logs, "NODE_IMAGES=" + c.imageDir(),
	}
	c.nodes = append(c.nodes, n)
}

// powerOn gives the node a new network stack, as a boot does.
func (c *cluster) powerOn(t *testing.T, n *node) {
	ip(t, "netns add %s", n.name)
	ip(t, "link add %[1]s master segment up type veth peer name eth0 netns %[1]s", n.name)
	ip(t, "-n %s address add %s/16 dev eth0", n.name, n.address)
	ip(t, "-n %s link set lo up", n.name)
	ip(t, "-n %s link set eth0 up", n.name)
	ip(t, "-n %s route add default via %s", n.name, controlPlaneAddress)
	ip(t, "route replace %s via %s", n.podRange, n.address)
	for _, other := range c.nodes {
		if other != n {
			ip(t, "-n %s route add %s via %s", n.name, other.podRange, other.address)
		}
	}
	require.NoError(t, n.init.Start())
}

// powerOff pulls the cable first, so that no dying process gets to close a connection.
func (n *node) powerOff(t *testing.T) {
	ip(t, "link delete %s", n.name)
	n.init.Kill()
	ip(t, "netns delete %s", n.name)
}

func (c *cluster) awaitReady(t *testing.T, n *node) {
	require.NoError(t, n.init.WaitUntil(t.Context(), func() error { return c.checkReady(t.Context(), n) }))
}

func (c *cluster) checkReady(ctx context.Context, n *node) error {
	var object corev1.Node
	if err := c.bed.Client.Get(ctx, client.ObjectKey{Name: n.name}, &object); err != nil {
		return err
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue && len(object.Spec.Taints) == 0 {
			return nil
		}
	}
	return fmt.Errorf("%s is not ready: %v %v", n.name, object.Status.Conditions, object.Spec.Taints)
}

func ip(t *testing.T, format string, args ...any) string {
	t.Helper()
	return operator.Run(t, "ip", strings.Fields(fmt.Sprintf(format, args...))...)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}
