//go:build linux && cluster

package cluster

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// leaseOutlived is long enough for a Lease that was no longer renewed to be lost.
var leaseOutlived = standin.DefaultTimings.LeaseDuration + standin.DefaultTimings.LongestLook()

// TestCluster is one install's life. Each step starts from where the last one ended, so a failure ends it.
func TestCluster(t *testing.T) {
	c := startCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"kube-vip runs as a DaemonSet", c.deployKubeVIP},
		{"one apply installs it", c.testColdInstall},
		{"each VIP goes to its preferred node", c.testPlacement},
		{"the containers are stamped, unprivileged and measured", c.testContainers},
		{"a killed pod's VIP fails over and back", c.testPodKilled},
		{"a rolling restart fails no request", c.testRollingRestart},
		{"a rolling restart of the agents moves no VIP", c.testAgentRollout},
		{"kubectl drain keeps an open connection until its pod exits", c.testKubectlDrain},
		{"kubectl vip drain does too", c.testVIPDrain},
		{"a renewal fails no request", c.testRenewal},
		{"a killed node's VIP fails over and back", c.testNodeKilled},
		{"clients are served with kube-proxy in iptables mode", c.testServing("iptables")},
		{"clients are served with kube-proxy in nftables mode", c.testServing("nftables")},
		{"a reinstall works with the webhook configurations left behind", c.testReinstall},
		{"every VIP is served after kubectl delete", c.testDelete},
		{"helm installs the published chart", c.testHelmInstall},
		{"helm upgrade fails no request", c.testHelmUpgrade},
		{"helm upgrade removes the agents and brings them back", c.testDecliningAgents},
		{"the emergency command unblocks Services", c.testEmergency},
		{"both replicas fit on the only schedulable node", c.testOneNode},
		{"the companions start, and the chart's token scrapes every container", c.testCompanions},
		{"every VIP is served after helm uninstall", c.testHelmUninstall},
		{"the printed cures work when pasted", c.testCures},
	} {
		if !t.Run(step.name, step.run) {
			c.describe(t)
			return
		}
	}
}

func (c *cluster) testColdInstall(t *testing.T) {
	c.apply(t)
	c.awaitServing(t, c.certManager.Issued(t, namespace, operator.ServingCertificate))
	requireSpread(t, c.pods(t))
	requireNoRestarts(t, c.pods(t))
}

func (c *cluster) testPlacement(t *testing.T) {
	c.addServices(t)
	c.awaitVIPsHome(t)
	c.awaitAnnouncers(t)
}

func (c *cluster) testPodKilled(t *testing.T) {
	victim := c.nodes[0]
	killed := time.Now()
	c.kubectl(t, "delete", "pod", "backend-"+victim.name, "--now", "--wait=false")
	t.Log("The next node answered after",
		c.awaitVIP(t, victim.vip(), c.next(victim)).Sub(killed).Round(10*time.Millisecond))
	c.addBackend(t, victim)
	c.awaitVIPsHome(t)
}

func (c *cluster) restart(t *testing.T) {
	old := c.pods(t)
	c.kubectl(t, "rollout", "restart", deployment, inNamespace)
	for _, pod := range old {
		c.kubectl(t, "wait", "--for=delete", "pod/"+pod.Name, inNamespace, timeout)
	}
	c.awaitProduct(t)
}

func (c *cluster) testRollingRestart(t *testing.T) {
	c.keepingVIPs(t, 0, func() {
		operator.UnderWrites(t, c.bed, func() { c.restart(t) })
	})
	requireSpread(t, c.pods(t))
}

func (c *cluster) testRenewal(t *testing.T) {
	before := c.pods(t)
	operator.UnderWrites(t, c.bed, func() {
		c.awaitServing(t, c.certManager.Renew(t, namespace, operator.ServingCertificate))
	})
	after := c.pods(t)
	require.Equal(t, []string{before[0].Name, before[1].Name}, []string{after[0].Name, after[1].Name})
	requireNoRestarts(t, after)
}

// testNodeKilled takes the hardest case: the node has a VIP, a webhook and the active balancer.
func (c *cluster) testNodeKilled(t *testing.T) {
	if c.leaderNode(t) == c.gateway {
		c.kubectl(t, "cordon", c.gateway.name)
		c.kubectl(t, "delete", "pod", c.leader(t).Name, inNamespace, timeout)
		c.awaitProduct(t)
		c.kubectl(t, "uncordon", c.gateway.name)
		c.awaitVIPsHome(t)
	}
	c.awaitAnnouncers(t)
	victim := c.leaderNode(t)
	killed := time.Now()
	victim.powerOff(t)
	t.Log("The next node answered after",
		c.awaitVIP(t, victim.vip(), c.next(victim)).Sub(killed).Round(10*time.Millisecond))
	if c.agents {
		c.requireTakeover(t, victim)
	}

	// Until Kubernetes gives the node up, the Service still sends some new connections to its webhook.
	var slowest time.Duration
	operator.Eventually(t, func() error {
		require.Error(t, operator.TryService(t.Context(), c.bed, operator.BadPriority))
		asked := time.Now()
		require.NoError(t, operator.TryService(t.Context(), c.bed, operator.GoodPriority))
		slowest = max(slowest, time.Since(asked))
		if c.checkReady(t.Context(), victim) == nil {
			return errors.New("the dead node still reads Ready")
		}
		return nil
	})
	t.Logf("Kubernetes gave the node up after %s; until then the slowest annotated write took %s",
		time.Since(killed).Round(time.Second), slowest.Round(100*time.Millisecond))
	operator.Eventually(t, func() error { return operator.CheckValidates(t.Context(), c.bed) })
	require.NotEqual(t, victim.name, c.leaderNode(t).name)

	booted := time.Now()
	c.powerOn(t, victim)
	c.awaitReady(t, victim)
	c.awaitProduct(t)
	c.kubectl(t, "wait", "--for=condition=Ready", "pod/backend-"+victim.name, timeout)
	t.Log("The node's pods were ready after", time.Since(booted).Round(time.Second))
	c.awaitVIPsHome(t)
	t.Log("Its VIP was back after", time.Since(booted).Round(time.Second))
}

// awaitNoWebhook waits until only the admission policy refuses a bad Service. Good ones must still work.
func (c *cluster) awaitNoWebhook(t *testing.T) {
	operator.Eventually(t, func() error {
		if err := operator.TryService(t.Context(), c.bed, operator.BadPriority); !bed.RefusedByPolicy(err) {
			return errors.Join(errors.New("the webhook is not missed"), err)
		}
		return nil
	})
	require.NoError(t, operator.TryService(t.Context(), c.bed, operator.GoodPriority))
}

func (c *cluster) testReinstall(t *testing.T) {
	old := c.certManager.Issued(t, namespace, operator.ServingCertificate)
	c.keepingVIPs(t, 0, func() {
		c.kubectl(t, "delete", "namespace", namespace, timeout)
		c.awaitNoWebhook(t)
		c.apply(t)
	})
	secret := c.certManager.Issued(t, namespace, operator.ServingCertificate)
	require.NotEqual(t, old.Data[operator.CAKey], secret.Data[operator.CAKey])
	c.awaitServing(t, secret)
}

func (c *cluster) testDelete(t *testing.T) {
	c.awaitAnnouncers(t)
	c.awaitFences(t)
	c.keepingVIPs(t, leaseOutlived, func() {
		c.kubectl(t, "delete", "-k", c.kustomization(t), timeout)
		c.requireGone(t)
	})
}

func (c *cluster) testHelmInstall(t *testing.T) {
	c.keepingVIPs(t, 0, func() {
		c.helm(t)
		requireSpread(t, c.awaitProduct(t))
	})
	for _, pod := range c.pods(t) {
		require.Equal(t, publishedImage, pod.Spec.Containers[0].Image)
	}
	c.awaitServing(t, c.certManager.Issued(t, namespace, operator.ServingCertificate))
}

func (c *cluster) testHelmUpgrade(t *testing.T) {
	c.keepingVIPs(t, 0, func() {
		operator.UnderWrites(t, c.bed, func() {
			c.helm(t, "--set=logLevel=debug")
			c.awaitProduct(t)
		})
	})
	for _, pod := range c.pods(t) {
		require.Contains(t, pod.Spec.Containers[0].Args, "--log-level=debug")
	}
}

func (c *cluster) testEmergency(t *testing.T) {
	notes := operator.Helm(t, c.bed, "get", "notes", operator.Name, inNamespace)
	c.kubectl(t, "scale", deployment, inNamespace, "--replicas=0")
	c.awaitNoWebhook(t)
	operator.Run(t, "sh", "-c", find(t, `(?s)In an emergency.*?(kubectl [^\n]+)`, notes))
	operator.Eventually(t, func() error { return operator.TryService(t.Context(), c.bed, operator.BadPriority) })

	c.kubectl(t, "scale", deployment, inNamespace, "--replicas=2")
	c.helm(t, "--reuse-values")
	c.awaitProduct(t)
}

func (c *cluster) testOneNode(t *testing.T) {
	c.kubectl(t, "cordon", c.nodes[0].name, c.nodes[1].name)
	c.restart(t)
	for _, pod := range c.pods(t) {
		require.Equal(t, c.nodes[2].name, pod.Spec.NodeName)
	}
	// A cordon also sends VIPs away, which shows that this install moves them.
	c.awaitVIP(t, c.nodes[0].vip(), c.nodes[2])
	c.kubectl(t, "uncordon", c.nodes[0].name, c.nodes[1].name)
	c.awaitVIPsHome(t)
}

func (c *cluster) testHelmUninstall(t *testing.T) {
	c.awaitAnnouncers(t)
	c.awaitFences(t)
	c.keepingVIPs(t, leaseOutlived, func() {
		operator.Helm(t, c.bed, "uninstall", operator.Name, inNamespace, "--wait", timeout)
		c.kubectl(t, "delete", "namespace", namespace, timeout)
		c.requireGone(t)
	})
	// kube-vip alone can still elect: nothing of ours is left on the Lease to stop it.
	victim := c.nodes[0]
	require.NoError(t, c.bed.DeletePod(t.Context(), metav1.NamespaceDefault, "backend-"+victim.name))
	operator.Eventually(t, func() error {
		holder, err := c.bed.LeaseHolder(t.Context(), metav1.NamespaceDefault, "prefers-"+victim.name)
		for _, n := range c.nodes[1:] {
			if n.name == holder {
				return checkAnswers(t.Context(), victim.vip(), n, time.Second)
			}
		}
		return errors.Join(errors.New("no other node has the Lease"), err)
	})
}
