//go:build linux && cluster

package cluster

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const (
	namespace   = bed.ProductNamespace
	inNamespace = "--namespace=" + namespace
	deployment  = "deployment/" + operator.Name
	timeout     = "--timeout=3m"
)

// kustomization names the image as docs/install.md says to, and returns its folder.
func (c *cluster) kustomization(t *testing.T) string {
	dir := filepath.Join(c.scratch, "mine")
	manifests, err := filepath.Rel(dir, operator.Path(t, "manifests"))
	require.NoError(t, err)
	text := fmt.Sprintf("resources: [%q]\nimages: [{name: kube-vip-balancer, newName: %s}]\n",
		manifests, productRepository)
	if !c.agents {
		text += fmt.Sprintf("components: [%q]\n", filepath.Join(manifests, "without-agent"))
	}
	writeFile(t, filepath.Join(dir, "kustomization.yaml"), text)
	return dir
}

func (c *cluster) apply(t *testing.T) {
	c.kubectl(t, "apply", "-k", c.kustomization(t))
	c.awaitProduct(t)
}

// helm installs or upgrades the published chart.
func (c *cluster) helm(t *testing.T, flags ...string) string {
	args := append(strings.Fields(c.installCommand), fmt.Sprint("--set=agent.enabled=", c.agents), timeout)
	return operator.Helm(t, c.bed, append(args, flags...)...)
}

// awaitProduct returns the pods once the old ones have gone and the API server reaches the new ones.
func (c *cluster) awaitProduct(t *testing.T) []corev1.Pod {
	t.Helper()
	c.kubectl(t, "rollout", "status", deployment, inNamespace, timeout)
	if c.agents {
		c.awaitAgents(t)
	}
	var pods []corev1.Pod
	operator.Eventually(t, func() error {
		pods = c.pods(t)
		if len(pods) != 2 {
			return fmt.Errorf("%d pods, want 2", len(pods))
		}
		return operator.CheckValidates(t.Context(), c.bed)
	})
	return pods
}

func (c *cluster) pods(t *testing.T) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(t, c.bed.Client.List(t.Context(), &pods, client.InNamespace(namespace)))
	return pods.Items
}

func (c *cluster) awaitServing(t *testing.T, secret *corev1.Secret) {
	t.Helper()
	ca := secret.Data[operator.CAKey]
	operator.Eventually(t, func() error { return operator.CheckTrusts(t.Context(), c.bed, ca) })
	for _, pod := range c.pods(t) {
		operator.Eventually(t, func() error {
			return operator.CheckServes(t.Context(), net.JoinHostPort(pod.Status.PodIP, "9443"), namespace,
				operator.Leaf(t, secret), ca)
		})
	}
}

// leader returns the pod of the active balancer.
func (c *cluster) leader(t *testing.T) (leader corev1.Pod) {
	operator.Eventually(t, func() error {
		var lease coordinationv1.Lease
		key := client.ObjectKey{Namespace: namespace, Name: operator.Name}
		if err := c.bed.Client.Get(t.Context(), key, &lease); err != nil {
			return err
		}
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		for _, leader = range c.pods(t) {
			if strings.HasPrefix(holder, leader.Name) && leader.DeletionTimestamp == nil {
				return nil
			}
		}
		return fmt.Errorf("the leader %q is none of the pods", holder)
	})
	return leader
}

func (c *cluster) leaderNode(t *testing.T) *node {
	name := c.leader(t).Spec.NodeName
	for _, n := range c.nodes {
		if n.name == name {
			return n
		}
	}
	require.FailNow(t, "the leader is on an unknown node", name)
	return nil
}

func requireSpread(t *testing.T, pods []corev1.Pod) {
	t.Helper()
	require.NotEqual(t, pods[0].Spec.NodeName, pods[1].Spec.NodeName, "both replicas are on one node")
}

func requireNoRestarts(t *testing.T, pods []corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			require.Zero(t, status.RestartCount, "%s of %s restarted: %v", status.Name, pod.Name, status.LastTerminationState)
		}
	}
}

// requireGone looks at what deleting a namespace does not remove.
func (c *cluster) requireGone(t *testing.T) {
	t.Helper()
	kinds := "clusterroles,clusterrolebindings,validatingwebhookconfigurations,mutatingwebhookconfigurations," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	require.NotContains(t, c.kubectl(t, "get", kinds, "--output=name"), operator.Name)
	operator.Eventually(t, func() error {
		if left := productContainers(t); len(left) > 0 {
			return fmt.Errorf("still running: %v", left)
		}
		return operator.TryService(t.Context(), c.bed, operator.BadPriority)
	})
	c.awaitNoAgentTraces(t)
}
