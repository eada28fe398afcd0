//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// productName is that of its Deployment, its webhook configurations and its leader Lease.
const productName = "kube-vip-balancer"

// placeholderPrefix and the target's name hold a Lease during a handover.
const placeholderPrefix = productName + ":"

// getProductObject reads an object of the product's namespace.
func (c *cluster) getProductObject(ctx context.Context, name string, object client.Object) error {
	return c.bed.Client.Get(ctx, client.ObjectKey{Namespace: bed.ProductNamespace, Name: name}, object)
}

// A productProcess is one webhook or one balancer.
type productProcess struct {
	*bed.Product
	// node is empty beside the control plane.
	node string
	// ended tells a process that a scenario ended from one that crashed.
	ended bool
}

func (p *productProcess) isBalancer() bool { return p.Args[0] == "balancer" }

func (c *cluster) deployProduct(ctx context.Context) error {
	if err := c.adoptShippedEnvironment(ctx); err != nil {
		return err
	}
	if c.layout.has(productOnNodes) {
		return c.deployReplicas(ctx)
	}
	webhook, err := c.bed.StartWebhook(ctx)
	if err != nil {
		return err
	}
	balancer, err := c.bed.StartBalancer(ctx, c.balancerFlags()...)
	c.product = []*productProcess{{Product: webhook}, {Product: balancer}}
	return err
}

func (c *cluster) balancerFlags() []string {
	flags := []string{"--leader-elect"}
	if !c.hasAgents() {
		flags = append(flags, "--agents=false")
	}
	return append(flags, c.opts.balancerFlags...)
}

// adoptShippedEnvironment matters in a stall: the Deployment sets how soon a silent connection is given up.
func (c *cluster) adoptShippedEnvironment(ctx context.Context) error {
	var deployment appsv1.Deployment
	if err := c.getProductObject(ctx, productName, &deployment); err != nil {
		return fmt.Errorf("read the product's Deployment: %w", err)
	}
	c.bed.ProductEnv = literalEnvironment(deployment.Spec.Template.Spec)
	return nil
}

func literalEnvironment(pod corev1.PodSpec) (env []string) {
	for _, container := range pod.Containers {
		for _, variable := range container.Env {
			if variable.ValueFrom == nil {
				env = append(env, variable.Name+"="+variable.Value)
			}
		}
	}
	return env
}

// endProduct signals every process before it waits for any, so that they go at the same moment.
func (c *cluster) endProduct(ctx context.Context, signal syscall.Signal) error {
	for _, p := range c.product {
		p.ended = true
		p.Signal(signal)
	}
	var errs []error
	for _, p := range c.product {
		err := p.Wait(ctx)
		if signal != syscall.SIGKILL {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (c *cluster) killProductOn(node string) {
	for _, p := range c.product {
		if p.node == node {
			p.ended = true
			p.Kill()
		}
	}
}

// reviveProduct starts what has been ended, all at once, and waits until it is ready.
func (c *cluster) reviveProduct(ctx context.Context) error {
	var errs []error
	for _, p := range c.product {
		if p.ended {
			p.ended = false
			errs = append(errs, p.Start())
		}
	}
	for _, p := range c.product {
		errs = append(errs, p.WaitUntil(ctx, func() error { return p.Probe(ctx, "/readyz") }))
	}
	return errors.Join(errs...)
}
