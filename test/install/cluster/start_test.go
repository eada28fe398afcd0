//go:build linux && cluster

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/certmanager"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const controlPlaneAddress = "10.77.0.1"

// A cluster is one network segment. The control plane, cert-manager, a registry and the VIPs' client are on its bridge.
type cluster struct {
	bed          *bed.Bed
	certManager  *certmanager.CertManager
	nodes        []*node
	scratch      string
	kubeVIPImage string
	// installCommand is what "make publish" printed.
	installCommand string
	// agents says whether the product is installed with them.
	agents bool
	// gateway is the node whose kube-proxy takes the API server to a Service. It is never killed.
	gateway *node
}

func startCluster(t *testing.T) *cluster {
	agents, err := strconv.ParseBool(operator.Setting(t, "AGENTS"))
	require.NoError(t, err)
	c := &cluster{scratch: os.TempDir(), agents: agents}
	t.Chdir(operator.Path(t, "test/install"))
	t.Setenv("HELM_CACHE_HOME", filepath.Join(c.scratch, "helm"))

	// Without a fixed address a bridge takes the lowest of its ports', which changes as nodes come and go.
	ip(t, "link add segment address 02:00:00:00:00:01 up type bridge")
	ip(t, "address add %s/16 dev segment", controlPlaneAddress)
	ip(t, "link set lo up")
	startRegistry(t)
	c.buildImages(t)
	c.startControlPlane(t)
	for number := 1; number <= 3; number++ {
		c.addNode(t, number)
	}
	for _, n := range c.nodes {
		c.powerOn(t, n)
	}
	c.gateway = c.nodes[2]
	ip(t, "route add 10.96.0.0/16 via %s", c.gateway.address)
	c.certManager = certmanager.Start(t, c.bed)
	for _, n := range c.nodes {
		c.awaitReady(t, n)
	}
	t.Log(c.kubectl(t, "get", "nodes", "--output=wide"))
	return c
}

// startControlPlane takes the programs from PATH, so that they have the kubelet's version.
func (c *cluster) startControlPlane(t *testing.T) {
	apiServer, err := exec.LookPath("kube-apiserver")
	require.NoError(t, err)
	assets := t.TempDir()
	require.NoError(t, os.Symlink(apiServer, filepath.Join(assets, "kube-apiserver")))
	require.NoError(t, os.Symlink(operator.Setting(t, "ETCD"), filepath.Join(assets, "etcd")))
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	c.bed = operator.StartBed(t, bed.Options{RealPods: true, Address: controlPlaneAddress, Dir: os.Getenv(dirVariable)})
	t.Setenv("KUBECONFIG", c.bed.Kubeconfig)
	t.Setenv("KUBECACHEDIR", filepath.Join(c.scratch, "discovery"))

	for program, flags := range map[string][]string{
		"kube-controller-manager": {
			"--flex-volume-plugin-dir=" + filepath.Join(c.scratch, "volume-plugins"), "--kube-api-qps=200",
			// With the API server's key, it fills in the Secrets of ServiceAccounts.
			"--service-account-private-key-file=" + filepath.Join(c.bed.Dir, "apiserver", "service-accounts.key"),
		},
		"kube-scheduler": nil,
	} {
		flags = append(flags, "--kubeconfig="+c.bed.Kubeconfig, "--leader-elect=false", "--secure-port=0")
		require.NoError(t, c.bed.NewProcess(program, program, flags...).Start())
	}
}

func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return operator.Run(t, "kubectl", args...)
}

// describe logs what someone would look at first.
func (c *cluster) describe(t *testing.T) {
	t.Log(c.kubectl(t, "get", "nodes,pods,services,leases,certificates", "--all-namespaces", "--output=wide"))
	// After an uninstall there is no such kind.
	t.Log(operator.Try(t.Context(), "kubectl", "get", "vipassignments", "--output=yaml"))
	t.Log(c.kubectl(t, "events", "--all-namespaces", "--types=Warning"))
}
