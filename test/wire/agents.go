//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	agentNamespace = bed.ProductNamespace + "-agent"
	// agentAPIPort leads to the API server from every node, so that a rule can tell the agent's traffic from kube-vip's.
	agentAPIPort = 6444
	// agentHealthPort and the next one are used in turn, since two agents share a node during an upgrade.
	agentHealthPort = 8447
	// armingTime is ample for a standby to hear its holder. Nothing shows that it has.
	armingTime = time.Second
)

// deployAgents takes the ServiceAccount and the environment from the shipped DaemonSet, and starts nothing yet.
func (c *cluster) deployAgents(ctx context.Context) error {
	var sets appsv1.DaemonSetList
	if err := c.bed.Client.List(ctx, &sets, client.InNamespace(agentNamespace)); err != nil {
		return err
	}
	if len(sets.Items) != 1 {
		return fmt.Errorf("%s has %d DaemonSets, want the agent's", agentNamespace, len(sets.Items))
	}
	pod := sets.Items[0].Spec.Template.Spec
	c.agentEnv = literalEnvironment(pod)
	if c.layout.has(enduring) {
		c.agentEnv = append(c.agentEnv, logGoroutines)
	}
	config, err := c.bed.SignIn(ctx, agentNamespace, pod.ServiceAccountName)
	if err != nil {
		return err
	}
	config.Host = fmt.Sprintf("https://%s:%d", c.apiAddress(), agentAPIPort)
	for _, n := range c.nodes {
		err = errors.Join(err, bed.WriteKubeconfig(n.agentKubeconfig(), config), n.nft(fmt.Sprintf(`table ip api {
			chain out { type nat hook output priority -100; ip daddr %[1]s tcp dport %[2]d dnat to %[1]s:%[3]s; }
		}`, c.apiAddress(), agentAPIPort, c.apiPort)))
	}
	return err
}

func (n *node) agentKubeconfig() string { return filepath.Join(n.home, "agent.kubeconfig") }

// startAgents gives each node that lacks one an agent, if the column has agents, and waits until those are ready.
func (c *cluster) startAgents(ctx context.Context) error {
	var starting errgroup.Group
	for _, n := range c.nodes {
		if c.hasAgents() && n.agent == nil {
			starting.Go(func() (err error) {
				n.agent, err = c.startAgent(ctx, n, agentHealthPort)
				return err
			})
		}
	}
	return starting.Wait()
}

func (c *cluster) startAgent(ctx context.Context, n *node, healthPort int) (*bed.Product, error) {
	product, err := bed.ProductBinary()
	if err != nil {
		return nil, err
	}
	health := fmt.Sprintf("%s:%d", n.address, healthPort)
	flags := []string{
		"--kubeconfig=" + n.agentKubeconfig(), "--node-name=" + n.kubelet.Name, "--health-probe-bind-address=" + health,
	}
	if c.column == withFastAgents {
		flags = append(flags, "--takeover-after="+fastTiming.String())
	}
	binary := cmp.Or(c.agentBinary, product+"-agent")
	process := c.bed.NewProcess("agent-"+n.name, binary, append(flags, c.opts.agentFlags...)...)
	process.Env, process.BeforeStart = append(os.Environ(), c.agentEnv...), n.boot
	agent := &bed.Product{Process: process, HealthAddress: health}
	return agent, agent.Restart(ctx)
}

// replaceAgent does what the DaemonSet does in an upgrade: the old agent is stopped once the new one is ready.
func (c *cluster) replaceAgent(ctx context.Context, n *node) (err error) {
	old, port := n.agent, agentHealthPort
	if strings.HasSuffix(old.HealthAddress, fmt.Sprint(":", port)) {
		port++
	}
	n.agent, err = c.startAgent(ctx, n, port)
	return errors.Join(err, old.Stop())
}

func (n *node) killAgent() {
	if n.agent != nil {
		n.agent.Kill()
		n.agent = nil
	}
}

// awaitAgents returns once the agents have had every VIP at rest on n3 for long enough to take it over.
func (t *trial) awaitAgents(ctx context.Context) error {
	return bed.Until(ctx, t.settleTimeout(), func() error {
		before := t.checkAssignments(ctx)
		pause := armingTime
		if before != nil {
			// A listing of hundreds is costly.
			pause = time.Duration(len(t.services)) * time.Millisecond
		}
		return cmp.Or(bed.Sleep(ctx, pause), before, t.checkAssignments(ctx))
	})
}

func (t *trial) checkAssignments(ctx context.Context) error {
	var list v1alpha1.VIPAssignmentList
	if err := t.bed.Client.List(ctx, &list); err != nil {
		return err
	}
	byName := map[string]v1alpha1.VIPAssignment{}
	for _, a := range list.Items {
		byName[a.Name] = a
	}
	holder, standby := t.nodes[n3].kubelet.Name, t.nodes[t.standby].kubelet.Name
	for _, s := range t.services {
		a := byName[v1alpha1.AssignmentName(s.vips[0])]
		ready := meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionReady)
		if !ready || a.Spec.AnnouncedBy != v1alpha1.Agent || a.Spec.Holder != holder || a.Spec.Standby != standby {
			return fmt.Errorf("%s is not Ready with the agents, on %s and with %s standing by: %+v, %+v",
				s.name, holder, standby, a.Spec, a.Status)
		}
	}
	return nil
}
