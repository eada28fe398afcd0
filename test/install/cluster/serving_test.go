//go:build linux && cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const (
	clusterVIP = "10.77.128.20"
	// faultTime is well past every limit, and well short of the time that Kubernetes takes to give a node up.
	faultTime = 15 * time.Second
)

// flushRules has the command that takes a node's Service rules away, in each of kube-proxy's modes.
var flushRules = map[string]string{"iptables": "iptables -t nat -F", "nftables": "nft delete table ip kube-proxy"}

func (c *cluster) testServing(mode string) func(*testing.T) {
	return func(t *testing.T) {
		c.needAgents(t)
		for _, n := range c.nodes {
			writeFile(t, filepath.Join(c.scratch, n.name, "lib", "proxy-mode"), mode)
			n.restartProxy(t, mode)
		}
		t.Run("a restart of kube-proxy moves no VIP", func(t *testing.T) {
			terms := c.awaitRest(t)
			c.keepingVIPs(t, 5*time.Second, func() {
				for _, n := range c.nodes {
					n.restartProxy(t, mode)
				}
			})
			require.Equal(t, terms, c.awaitAnnouncers(t))
		})
		t.Run("the holder loses its Service rules", func(t *testing.T) {
			victim := c.restedVictim(t)
			defer victim.restartProxy(t, mode)
			requireServedWithin(t, 5*time.Second, victim.vip(), func() { victim.shell(t, flushRules[mode]) })
			c.requireLastMove(t, victim, "NotServing")
		})
		t.Run("the holder freezes", func(t *testing.T) {
			victim := c.restedVictim(t)
			defer victim.shell(t, "kill -CONT -1")
			requireServedWithin(t, 5*time.Second, victim.vip(), func() { victim.shell(t, "kill -STOP -1") })
			c.requireLastMove(t, victim, "NodeSilent")
		})
		t.Run("the holder dies under policy Cluster", func(t *testing.T) {
			victim := c.restedVictim(t)
			c.addClusterService(t, victim)
			c.testDeathUnderCluster(t, victim, 3500*time.Millisecond)
		})
		t.Run("a node without a VIP dies under policy Cluster", func(t *testing.T) {
			victim := c.restedVictim(t)
			c.addClusterService(t, c.next(victim))
			c.kubectl(t, "annotate", "node", victim.name, placement.EvacuateKey+"=test")
			defer c.kubectl(t, "annotate", "node", victim.name, placement.EvacuateKey+"-")
			c.awaitVIP(t, victim.vip(), c.next(victim))
			c.testDeathUnderCluster(t, victim, 6*time.Second)
		})
		t.Run("a pod that was withdrawn by mistake returns by itself", c.testMistakenWithdrawal)
		c.awaitRest(t)
	}
}

// restartProxy returns once the new kube-proxy has written its rules.
func (n *node) restartProxy(t *testing.T, mode string) {
	old := n.shell(t, "pid=$(cat /run/kube-proxy.pid) && kill $pid && echo $pid")
	operator.Eventually(t, func() error {
		if n.shell(t, "cat /run/kube-proxy.pid") == old {
			return errors.New("kube-proxy has yet to be started again")
		}
		health, err := fetch(t.Context(), n.address+":10256/healthz", time.Second)
		if err == nil && !strings.Contains(health, `"healthy":true`) {
			err = fmt.Errorf("kube-proxy says %s", health)
		}
		return err
	})
	operator.Eventually(t, func() error {
		rules := ip(t, "netns exec %s nft list tables", n.name)
		return bedtest.Equal("kube-proxy has its own table", strings.Contains(rules, "ip kube-proxy"), mode == "nftables")
	})
}

// awaitRest waits until every VIP is at home, and each agent has found the other nodes to serve. It returns the terms.
func (c *cluster) awaitRest(t *testing.T) map[string]string {
	c.awaitVIPsHome(t)
	terms := c.awaitAnnouncers(t)
	for _, n := range c.nodes {
		operator.Eventually(t, func() error {
			var lease coordinationv1.Lease
			err := c.bed.Client.Get(t.Context(), client.ObjectKey{Namespace: agentNamespace, Name: n.name}, &lease)
			checks := record.ReadReport(&lease).Checks
			return errors.Join(err,
				bedtest.Equal("the result on the next node", checks.ResultOn(c.next(n).name), record.Passes),
				bedtest.Equal("the result on the last node", checks.ResultOn(c.next(c.next(n)).name), record.Passes))
		})
	}
	return terms
}

// restedVictim returns a node that neither the active balancer nor the API server's way to the webhook depends on.
func (c *cluster) restedVictim(t *testing.T) *node {
	c.awaitProduct(t)
	c.awaitRest(t)
	leader := c.leaderNode(t)
	return c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n != leader && n != c.gateway })]
}

func requireServedWithin(t *testing.T, limit time.Duration, vip string, fault func()) {
	failed := failuresAfter(t, vip, faultTime, fault)
	t.Log(failed)
	require.Positive(t, failed.count, "the fault has had no effect")
	require.LessOrEqual(t, failed.last, limit)
}

func (c *cluster) requireLastMove(t *testing.T, from *node, reason string) {
	a, err := c.bed.Assignment(t.Context(), from.vip())
	require.NoError(t, err)
	require.NotEmpty(t, a.Status.Moves)
	last := a.Status.Moves[0]
	require.Equal(t, []string{from.name, c.next(from).name, reason}, []string{last.From, last.To, last.Reason})
}

// addClusterService returns once the holder's agent announces it, and every pod has answered through it.
func (c *cluster) addClusterService(t *testing.T, holder *node) {
	service := backendService("cluster", clusterVIP, holder.name+", "+c.next(holder).name+", *")
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	require.NoError(t, c.bed.Client.Create(t.Context(), service))
	t.Cleanup(func() { require.NoError(t, c.bed.Client.Delete(context.Background(), service)) })
	operator.Eventually(t, func() error {
		a, err := c.bed.Assignment(t.Context(), clusterVIP)
		return errors.Join(err, bedtest.Equal("the holder", a.Spec.Holder, holder.name),
			bedtest.Equal("the announcer", a.Spec.AnnouncedBy, v1alpha1.Agent))
	})
	for _, n := range c.nodes {
		operator.Eventually(t, func() error { return checkAnswers(t.Context(), clusterVIP, n, requestTimeout) })
	}
	require.Zero(t, failuresAfter(t, clusterVIP, 3*time.Second, func() {}).count)
}

func (c *cluster) testDeathUnderCluster(t *testing.T, victim *node, limit time.Duration) {
	defer func() {
		c.powerOn(t, victim)
		c.awaitReady(t, victim)
		c.kubectl(t, "wait", "--for=condition=Ready", "pod/backend-"+victim.name, timeout)
	}()
	requireServedWithin(t, limit, clusterVIP, func() { victim.powerOff(t) })
}

// testMistakenWithdrawal pulls a node's cable for just long enough.
func (c *cluster) testMistakenWithdrawal(t *testing.T) {
	victim := c.restedVictim(t)
	c.addClusterService(t, victim)
	pod := "pod/backend-" + victim.name
	restarts := func() string {
		return c.kubectl(t, "get", pod, "--output=jsonpath={.status.containerStatuses[0].restartCount}")
	}
	before := restarts()
	ip(t, "link set %s nomaster", victim.name)
	c.kubectl(t, "wait", `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=NodeUnreachable`, pod, timeout)
	ip(t, "link set %s master segment", victim.name)
	plugged := time.Now()
	c.kubectl(t, "wait", "--for=condition=Ready", pod, timeout)
	t.Log("The pod was ready again after", time.Since(plugged).Round(100*time.Millisecond))
	operator.Eventually(t, func() error { return checkAnswers(t.Context(), clusterVIP, victim, requestTimeout) })
	require.Equal(t, before, restarts())
}
