//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	webhookService = productName + "-webhook"
	webhookPort    = 9443
)

// The first one's balancer starts first, and so leads.
var replicaNodes = []string{n3, n1}

// deployReplicas runs the product as its Deployment would, inside the nodes and behind the webhook's Service.
func (c *cluster) deployReplicas(ctx context.Context) error {
	certDir := filepath.Join(c.bed.Dir, "replica-certs")
	chain, key, err := cert.GenerateSelfSignedCertKey(webhookService+"."+bed.ProductNamespace+".svc", nil, nil)
	if err != nil {
		return err
	}
	err = errors.Join(
		cert.WriteCert(filepath.Join(certDir, "tls.crt"), chain),
		keyutil.WriteKey(filepath.Join(certDir, "tls.key"), key),
	)
	if err != nil {
		return err
	}
	listen := fmt.Sprintf("--webhook-bind-address=:%d", webhookPort)
	for _, node := range replicaNodes {
		err := errors.Join(
			c.startOnNode(ctx, node, "webhook", 8081, "--cert-dir="+certDir, listen),
			c.startOnNode(ctx, node, "balancer", 8082, c.balancerFlags()...),
		)
		if err != nil {
			return err
		}
		if err := c.awaitLeader(ctx, replicaNodes[0]); err != nil {
			return err
		}
	}
	if err := errors.Join(c.publishReplicas(ctx), c.callWebhooksThroughService(ctx, chain)); err != nil {
		return err
	}
	return bed.Until(ctx, time.Minute, func() error { return c.checkWebhooksAnswer(ctx) })
}

func (c *cluster) startOnNode(ctx context.Context, node, subcommand string, probePort int, flags ...string) error {
	path, err := bed.ProductBinary()
	if err != nil {
		return err
	}
	health := fmt.Sprintf("%s:%d", c.nodes[node].address, probePort)
	common := []string{
		subcommand, "--kubeconfig=" + c.bed.ProductKubeconfig,
		"--metrics-bind-address=0", "--health-probe-bind-address=" + health,
	}
	process := c.bed.NewProcess(subcommand+"-"+node, path, slices.Concat(common, flags)...)
	process.Env, process.BeforeStart = append(os.Environ(), c.bed.ProductEnv...), c.nodes[node].boot
	product := &bed.Product{Process: process, HealthAddress: health}
	c.product = append(c.product, &productProcess{Product: product, node: node})
	return product.Restart(ctx)
}

// makeLeader undoes a change of the active balancer, which one slow request can cause.
func (c *cluster) makeLeader(ctx context.Context, node string) error {
	if c.checkLeader(ctx, node) == nil {
		return nil
	}
	for _, p := range c.product {
		if p.isBalancer() && p.node != node {
			p.ended = true
			p.Kill()
		}
	}
	return errors.Join(c.awaitLeader(ctx, node), c.reviveProduct(ctx))
}

func (c *cluster) awaitLeader(ctx context.Context, node string) error {
	return bed.Until(ctx, time.Minute, func() error { return c.checkLeader(ctx, node) })
}

// checkLeader relies on a balancer's identity starting with its host name.
func (c *cluster) checkLeader(ctx context.Context, node string) error {
	var lease coordinationv1.Lease
	if err := c.getProductObject(ctx, productName, &lease); err != nil {
		return err
	}
	if leader := ptr.Deref(lease.Spec.HolderIdentity, ""); !strings.HasPrefix(leader, node+"_") {
		return fmt.Errorf("the active balancer is %q, not the one on %s", leader, node)
	}
	return nil
}

// publishReplicas lists them as ready for good: a dead node's pods read Ready for as long as the node does.
func (c *cluster) publishReplicas(ctx context.Context) error {
	var service corev1.Service
	if err := c.getProductObject(ctx, webhookService, &service); err != nil {
		return fmt.Errorf("read the webhook's Service: %w", err)
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: service.Name,
			Labels: map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: "wire"},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: &service.Spec.Ports[0].Name, Port: ptr.To[int32](webhookPort)}},
	}
	for _, node := range replicaNodes {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{c.nodes[node].address.String()},
			Conditions: discoveryv1.EndpointConditions{Ready: ptr.To(true)},
		})
	}
	return c.bed.Client.Create(ctx, slice)
}

// callWebhooksThroughService undoes the bed's redirection to one address.
func (c *cluster) callWebhooksThroughService(ctx context.Context, authority []byte) error {
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	key := client.ObjectKey{Name: productName}
	err := errors.Join(
		c.bed.InstallWebhookConfigurations(ctx),
		c.bed.Client.Get(ctx, key, &mutating), c.bed.Client.Get(ctx, key, &validating),
	)
	if err != nil {
		return err
	}
	redirect := func(config *admissionv1.WebhookClientConfig) {
		path := (*config.URL)[strings.LastIndex(*config.URL, "/"):]
		*config = admissionv1.WebhookClientConfig{
			Service:  &admissionv1.ServiceReference{Namespace: bed.ProductNamespace, Name: webhookService, Path: &path},
			CABundle: authority,
		}
	}
	for i := range mutating.Webhooks {
		redirect(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		redirect(&validating.Webhooks[i].ClientConfig)
	}
	return errors.Join(c.bed.Client.Update(ctx, &mutating), c.bed.Client.Update(ctx, &validating))
}

const malformedPriority = "n3 n2"

// An admission is the outcome of a dry run.
type admission struct {
	err  error
	took time.Duration
}

// tryPriority makes some dry runs. They overlap, or the API server would reuse one connection to the webhook.
func (c *cluster) tryPriority(ctx context.Context, priority string) []admission {
	outcomes := make([]admission, 24)
	var calls sync.WaitGroup
	for i := range outcomes {
		calls.Go(func() {
			probe := bed.ServiceSpec{Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("probe-%d", i), Priority: priority}
			started := time.Now()
			outcomes[i] = admission{c.bed.Client.Create(ctx, probe.Object(), client.DryRunAll), time.Since(started)}
		})
	}
	calls.Wait()
	return outcomes
}

// checkWebhooksAnswer passes if it is a webhook that refuses a malformed priority each time.
func (c *cluster) checkWebhooksAnswer(ctx context.Context) error {
	for _, outcome := range c.tryPriority(ctx, malformedPriority) {
		if !apierrors.IsInvalid(outcome.err) || bed.RefusedByPolicy(outcome.err) {
			return errors.Join(errors.New("no webhook has answered"), outcome.err)
		}
	}
	return nil
}

// measureAdmissions is for when a webhook replica is dead and still in its Service.
func (t *trial) measureAdmissions(ctx context.Context) error {
	for _, outcome := range t.tryPriority(ctx, priority) {
		t.samples[editFailed] = append(t.samples[editFailed], oneIf(outcome.err != nil))
		t.samples[editTook] = append(t.samples[editTook], outcome.took.Seconds())
	}
	missed := false
	for _, outcome := range t.tryPriority(ctx, malformedPriority) {
		t.samples[malformedRefused] = append(t.samples[malformedRefused], oneIf(apierrors.IsInvalid(outcome.err)))
		missed = missed || outcome.err == nil || bed.RefusedByPolicy(outcome.err)
	}
	if !missed {
		return errors.New("the API server sent no call to the dead replica")
	}
	return nil
}
