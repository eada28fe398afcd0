//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// The nodes, and every Service's order of them.
const (
	n1, n2, n3 = "n1", "n2", "n3"
	priority   = "n3, n2, n1"
)

var nodeNames = []string{n1, n2, n3}

// A cluster is a lane's control plane, nodes and client, with or without the product.
type cluster struct {
	opts     options
	bed      *bed.Bed
	nodes    map[string]*node
	client   *host
	recorder *recorder
	// webhook and balancer are nil with kube-vip alone.
	webhook  *bed.Product
	balancer *bed.Product
}

func startCluster(ctx context.Context, opts options) (*cluster, error) {
	if err := addBridge(); err != nil {
		return nil, err
	}
	b, err := bed.Start(ctx, bed.Options{Address: controlPlaneAddress.String(), EndpointSlices: true, Endpoints: true, Dir: opts.laneDir})
	if err != nil {
		return nil, err
	}
	c := &cluster{opts: opts, bed: b, nodes: map[string]*node{}, recorder: newRecorder()}
	if err := c.populate(ctx); err != nil {
		b.Stop()
		return nil, err
	}
	return c, nil
}

func (c *cluster) populate(ctx context.Context) (err error) {
	if c.client, err = addHost("client", clientAddress); err != nil {
		return err
	}
	for i, name := range nodeNames {
		if c.nodes[name], err = c.addNode(ctx, name, nodeAddress(i)); err != nil {
			return fmt.Errorf("add node %s: %w", name, err)
		}
	}
	if !c.steered() {
		return nil
	}
	if c.webhook, err = c.bed.StartWebhook(ctx); err != nil {
		return err
	}
	c.balancer, err = c.bed.StartBalancer(ctx, append([]string{"--leader-elect"}, c.opts.balancerFlags...)...)
	return err
}

// steered reports whether the product runs here.
func (c *cluster) steered() bool {
	return c.opts.columns[0] == withProduct
}

// checkProcesses keeps a crash from passing for a measurement.
func (c *cluster) checkProcesses() error {
	expected := []*bed.Process{c.bed.APIServer}
	if c.steered() {
		expected = append(expected, c.webhook.Process, c.balancer.Process)
	}
	for _, n := range c.nodes {
		if n.kubeVIPStarted {
			expected = append(expected, n.kubeVIP)
		}
	}
	for _, process := range expected {
		if !process.Running() {
			return fmt.Errorf("a process ended by itself: see %s", process.LogPath)
		}
	}
	return nil
}
