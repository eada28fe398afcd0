//go:build linux && cluster

package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const (
	agentNamespace   = namespace + "-agent"
	inAgentNamespace = "--namespace=" + agentNamespace
	daemonSet        = "daemonset/" + operator.AgentName
)

func (c *cluster) needAgents(t *testing.T) {
	if !c.agents {
		t.Skip("this run has no agents")
	}
}

// awaitAgents returns the pods once each node has just one.
func (c *cluster) awaitAgents(t *testing.T) []corev1.Pod {
	t.Helper()
	c.kubectl(t, "rollout", "status", daemonSet, inAgentNamespace, timeout)
	var pods corev1.PodList
	operator.Eventually(t, func() error {
		err := c.bed.Client.List(t.Context(), &pods, client.InNamespace(agentNamespace))
		return errors.Join(err, bedtest.Equal("the number of agents", len(pods.Items), len(c.nodes)))
	})
	return pods.Items
}

// awaitAnnouncers waits until each VIP is at rest at home, with the announcer of this run, and returns their terms.
func (c *cluster) awaitAnnouncers(t *testing.T) map[string]string {
	t.Helper()
	want, terms := v1alpha1.KubeVip, map[string]string{}
	if c.agents {
		want = v1alpha1.Agent
	}
	for _, n := range c.nodes {
		operator.Eventually(t, func() error {
			a, err := c.bed.Assignment(t.Context(), n.vip())
			terms[a.Name] = a.Term()
			return errors.Join(err,
				bedtest.Equal("the announcer of "+n.vip(), a.Spec.AnnouncedBy, want),
				bedtest.Equal("its holder", a.Spec.Holder, n.name),
				bedtest.Equal("its standby", a.Spec.Standby, c.next(n).name),
				bedtest.Equal("Ready", meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionReady), true))
		})
	}
	return terms
}

// requireTakeover fails unless the standby's agent, and not the balancer, moved a dead node's VIP.
func (c *cluster) requireTakeover(t *testing.T, victim *node) {
	var a *v1alpha1.VIPAssignment
	operator.Eventually(t, func() (err error) {
		a, err = c.bed.Assignment(t.Context(), victim.vip())
		return errors.Join(err, bedtest.Equal("the holder", a.Spec.Holder, c.next(victim).name))
	})
	require.NotEmpty(t, a.Status.Moves)
	last := a.Status.Moves[0]
	require.Equal(t, []string{"Takeover", victim.name}, []string{last.Kind, last.From}, "%+v", a.Status.Moves)
	t.Log(c.kubectl(t, "get", "vipassignments", "--output=wide"))
}

func (c *cluster) testAgentRollout(t *testing.T) {
	c.needAgents(t)
	old, terms := c.awaitAgents(t), c.awaitAnnouncers(t)
	c.keepingVIPs(t, 0, func() {
		c.kubectl(t, "rollout", "restart", daemonSet, inAgentNamespace)
		for _, pod := range old {
			c.kubectl(t, "wait", "--for=delete", "pod/"+pod.Name, inAgentNamespace, timeout)
		}
		requireNoRestarts(t, c.awaitAgents(t))
	})
	require.Equal(t, terms, c.awaitAnnouncers(t))
	c.awaitFences(t)
}

func (c *cluster) testDecliningAgents(t *testing.T) {
	c.needAgents(t)
	c.awaitFences(t)
	c.keepingVIPs(t, 0, func() {
		c.agents = false
		c.helm(t, "--reuse-values")
		c.awaitProduct(t)
		c.awaitAnnouncers(t)
		c.awaitNoAgentTraces(t)

		c.agents = true
		c.helm(t, "--reuse-values")
		c.awaitProduct(t)
		c.awaitAnnouncers(t)
	})
}

// tables returns the node's nftables tables that are ours.
func (n *node) tables(t *testing.T) (ours []string) {
	for line := range strings.Lines(ip(t, "netns exec %s nft list tables", n.name)) {
		if strings.Contains(line, "balancer") {
			ours = append(ours, strings.TrimSpace(line))
		}
	}
	return ours
}

// awaitFences also shows that awaitNoAgentTraces looks for the right thing.
func (c *cluster) awaitFences(t *testing.T) {
	t.Helper()
	for _, n := range c.nodes {
		operator.Eventually(t, func() error {
			return bedtest.Equal(n.name+" has a table of ours", len(n.tables(t)) > 0, c.agents)
		})
	}
}

func (c *cluster) awaitNoAgentTraces(t *testing.T) {
	t.Helper()
	c.kubectl(t, "wait", "--for=delete", "namespace/"+agentNamespace, timeout)
	for _, n := range c.nodes {
		operator.Eventually(t, func() error {
			left := n.tables(t)
			// kube-vip's addresses are permanent.
			for line := range strings.Lines(ip(t, "-n %s -brief address show dynamic to %s", n.name, vipRange)) {
				left = append(left, line)
			}
			if len(left) > 0 {
				return fmt.Errorf("left on %s: %q", n.name, left)
			}
			return nil
		})
	}
}
