//go:build linux && cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const (
	kubeVIPSet   = "daemonset/kube-vip-ds"
	inKubeSystem = "--namespace=kube-system"
)

var kubeVIPKey = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-vip-ds"}

// testCures needs no earlier step. It installs without agents, which would make most of these cures needless.
func (c *cluster) testCures(t *testing.T) {
	if c.bed.Client.Get(t.Context(), kubeVIPKey, &appsv1.DaemonSet{}) != nil {
		c.deployKubeVIP(t)
	}
	c.kubectl(t, "delete", "services", "--selector=provider!=kubernetes")
	// kube-vip spends a second on each write of the earlier steps to a Service without an address.
	c.kubectl(t, "rollout", "restart", kubeVIPSet, inKubeSystem)
	c.kubectl(t, "rollout", "status", kubeVIPSet, inKubeSystem, timeout)
	// A global leader serves only where there is a pod, and an earlier step may have deleted one.
	c.kubectl(t, "delete", "pod", "backend-"+c.nodes[0].name, "--ignore-not-found", "--now")
	c.addBackend(t, c.nodes[0])
	c.agents = false
	c.apply(t)
	first, second := c.nodes[1], c.nodes[2]

	t.Log("The restart of a DaemonSet.")
	c.cureFormerLoadBalancer(t, "former", "10.77.128.10", "rollout restart")

	t.Log("The restart of one of its pods, the global leader.")
	c.kubectl(t, "set", "env", kubeVIPSet, inKubeSystem, "svc_election-")
	c.kubectl(t, "rollout", "status", kubeVIPSet, inKubeSystem, timeout)
	c.cureFormerLoadBalancer(t, "global", "10.77.128.11", "delete pod")

	t.Log("Turning per-Service election on.")
	const vip = "10.77.128.12"
	c.addService(t, "web", vip, first.name+", "+second.name)
	c.paste(t, "ElectionOff", "set env")
	c.kubectl(t, "rollout", "status", kubeVIPSet, inKubeSystem, timeout)
	c.awaitVIP(t, vip, first)

	t.Log("Removing the address of a kube-vip that was killed.")
	operator.Eventually(t, func() error {
		a, err := c.bed.Assignment(t.Context(), vip)
		if err != nil {
			return err
		}
		return bedtest.Equal("the holder", a.Spec.Holder, first.name)
	})
	// Without a pod on its node, the next kube-vip does not take the address up again.
	first.shell(t, "crictl stop --timeout 0 $(crictl ps --quiet --name '^kube-vip$')")
	require.NoError(t, c.bed.DeletePod(t.Context(), metav1.NamespaceDefault, "backend-"+first.name))
	operator.Eventually(t, func() error { return second.has(t, vip, true) })
	require.NoError(t, first.has(t, vip, true))
	c.paste(t, "AddressLeftBehind", "ip address flush")
	c.awaitVIP(t, vip, second)
	c.kubectl(t, "delete", "service", "web")

	t.Log("The restart of a static pod.")
	c.makeKubeVIPStatic(t, second)
	c.cureFormerLoadBalancer(t, "static", "10.77.128.13", "crictl stop")
	c.addService(t, "after", "10.77.128.14", second.name)
	c.awaitVIP(t, "10.77.128.14", second)
}

func (c *cluster) cureFormerLoadBalancer(t *testing.T, name, vip, command string) {
	c.addService(t, name, vip, "*")
	c.kubectl(t, "wait", "--for=jsonpath={.status.loadBalancer.ingress}", "service/"+name, timeout)
	c.kubectl(t, "patch", "service", name, `--patch={"spec":{"type":"ClusterIP"}}`)
	c.paste(t, "AddressLeftBehind", command)
	if strings.Contains(command, "rollout") {
		c.kubectl(t, "rollout", "status", kubeVIPSet, inKubeSystem, timeout)
	}
	for _, n := range c.nodes {
		operator.Eventually(t, func() error { return n.has(t, vip, false) })
	}
	c.kubectl(t, "delete", "service", name)
}

// paste waits until the doctor prints a cure that has this command, and runs it where it says.
func (c *cluster) paste(t *testing.T, check, command string) {
	program, err := bed.ProductBinary()
	require.NoError(t, err)
	var cure string
	operator.Eventually(t, func() error {
		var diagnosis struct {
			Findings []struct{ Check, Cure string }
		}
		// A finding makes its status 1.
		output, _ := exec.CommandContext(t.Context(), program, "doctor", "--output=json").Output()
		if err := json.Unmarshal(output, &diagnosis); err != nil {
			return err
		}
		for _, finding := range diagnosis.Findings {
			cure = finding.Cure
			if finding.Check == check && strings.Contains(cure, command) {
				return nil
			}
		}
		return fmt.Errorf("no %s with %q in %+v", check, command, diagnosis.Findings)
	})
	t.Log(cure)
	where, line, _ := strings.Cut(cure, "run: ")
	for _, n := range c.nodes {
		if strings.HasSuffix(where, "on "+n.name+", ") {
			n.shell(t, line)
			return
		}
	}
	operator.Run(t, "sh", "-c", line)
}

// shell runs a line as someone who has logged in to the node.
func (n *node) shell(t *testing.T, line string) (output string) {
	namespaces := fmt.Sprintf("/proc/%d/ns/", n.init.PID())
	return operator.Run(t, "nsenter", "--mount="+namespaces+"mnt", "--pid="+namespaces+"pid_for_children",
		"--net=/run/netns/"+n.name, "env", "CONTAINER_RUNTIME_ENDPOINT=unix:///run/containerd/containerd.sock",
		"sh", "-c", line)
}

func (n *node) has(t *testing.T, vip string, want bool) error {
	return bedtest.Equal(n.name+" has "+vip, ip(t, "-n %s address show to %s/32", n.name, vip) != "", want)
}

// makeKubeVIPStatic replaces the DaemonSet with a static pod on one node.
func (c *cluster) makeKubeVIPStatic(t *testing.T, n *node) {
	var set appsv1.DaemonSet
	require.NoError(t, c.bed.Client.Get(t.Context(), kubeVIPKey, &set))
	c.kubectl(t, "delete", kubeVIPSet, inKubeSystem, "--cascade=foreground", timeout)
	pod := corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-vip"}, Spec: set.Spec.Template.Spec,
	}
	// A static pod can mount no Secret.
	pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: c.bed.Kubeconfig}}
	pod.Spec.Containers[0].VolumeMounts[0].MountPath += "/config"
	manifest, err := json.Marshal(pod)
	require.NoError(t, err)
	writeFile(t, filepath.Join(c.scratch, n.name, "lib", "static-pods", "kube-vip.json"), string(manifest))
	c.kubectl(t, "wait", "--for=create", "pod/kube-vip-"+n.name, inKubeSystem, timeout)
	c.kubectl(t, "wait", "--for=condition=Ready", "pod/kube-vip-"+n.name, inKubeSystem, timeout)
}
