//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A stacked control plane. The suite itself, with the kubelets that it plays, uses the API server on n1.

func (c *cluster) members(hosts []*host) (specs []bed.MemberSpec) {
	if c.layout.has(stacked) {
		for i, h := range hosts {
			specs = append(specs, bed.MemberSpec{Name: h.name, Address: nodeAddress(i), Enter: h.boot})
		}
	}
	return specs
}

// apiAddress is where the product and the agents find the API server.
func (c *cluster) apiAddress() netip.Addr {
	if c.layout.has(stacked) {
		return controlPlaneVIP
	}
	return controlPlaneAddress
}

func (c *cluster) configAt(address netip.Addr, original *rest.Config) *rest.Config {
	config := rest.CopyConfig(original)
	config.Host = "https://" + net.JoinHostPort(address.String(), c.apiPort)
	return config
}

// raiseControlPlaneVIP points each kube-vip at its own node's API server, and starts the one on n3.
func (c *cluster) raiseControlPlaneVIP(ctx context.Context) error {
	errs := []error{bed.WriteKubeconfig(c.bed.ProductKubeconfig, c.configAt(controlPlaneVIP, c.bed.ProductConfig))}
	for _, m := range c.bed.Members {
		n := c.nodes[m.Name]
		n.member = m
		maps.Copy(n.kubeVIPSpec.Env, map[string]string{
			"cp_enable": "true", "cp_namespace": "kube-system", "vip_leaderelection": "true",
			"address": controlPlaneVIP.String(), "port": c.apiPort, "vip_subnet": "32",
		})
		errs = append(errs, bed.WriteKubeconfig(n.kubeVIPKubeconfig(), c.configAt(n.address, c.bed.Config)),
			c.awaitMember(ctx, n))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	c.prober.watch(ctx, controlPlaneVIP)
	if err := c.nodes[n3].startKubeVIP(ctx); err != nil {
		return err
	}
	return c.awaitControlPlaneVIP(ctx)
}

func (c *cluster) awaitMember(ctx context.Context, n *node) error {
	return n.member.APIServer.WaitUntil(ctx, func() error { return c.checkAPIReadyAt(ctx, n.address) })
}

// awaitControlPlaneVIP outlasts the back-off of a kube-vip that has exited a few times.
func (c *cluster) awaitControlPlaneVIP(ctx context.Context) error {
	return bed.Until(ctx, 2*time.Minute, func() error {
		if holders := c.recorder.holders(controlPlaneVIP); len(holders) != 1 {
			return fmt.Errorf("the control-plane VIP is on %v", holders)
		}
		return c.checkAPIReadyAt(ctx, controlPlaneVIP)
	})
}

// awaitAllMembers returns once every API server is ready, and the control-plane VIP leads to one.
func (c *cluster) awaitAllMembers(ctx context.Context) (err error) {
	for _, n := range c.nodes {
		err = errors.Join(err, c.awaitMember(ctx, n))
	}
	return errors.Join(err, c.awaitControlPlaneVIP(ctx))
}

func (c *cluster) checkAPIReadyAt(ctx context.Context, address netip.Addr) error {
	config := c.configAt(address, c.bed.Config)
	config.Timeout = 2 * time.Second
	api, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return api.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// startWithAllOnN3 gives it every VIP, etcd's leader and the active balancer.
func (t *trial) startWithAllOnN3(ctx context.Context) error {
	if err := t.startOnPreferredNode(ctx); err != nil {
		return err
	}
	err := errors.Join(t.bed.MakeEtcdLeader(ctx, t.nodes[n3].member), t.makeLeader(ctx, n3), t.awaitRestOnN3(ctx))
	if holders := t.recorder.holders(controlPlaneVIP); !slices.Equal(holders, []string{n3}) {
		err = errors.Join(err, fmt.Errorf("the control-plane VIP is on %v, not on n3", holders))
	}
	return err
}

// tellOfControlPlaneVIP shows what the product had to go without.
func (t *trial) tellOfControlPlaneVIP() {
	t.recorder.with(controlPlaneVIP, func(h *history) {
		for _, c := range h.changes {
			if !c.at.Before(t.window.from) {
				t.tell("  %+7.1f s  the control-plane VIP is on %v\n", c.at.Sub(t.window.from).Seconds(), c.holders)
			}
		}
	})
}
