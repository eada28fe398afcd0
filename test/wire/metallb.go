//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	speakerNamespace = "metallb-system"
	speakerLabel     = "speaker"
)

// metalLBConfig takes the VIPs' two ranges, and prefers the nodes in the Services' order.
const metalLBConfig = `
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: vips, namespace: ` + speakerNamespace + `}
spec: {addresses: ["%s", "%s"]}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: vips, namespace: ` + speakerNamespace + `}
spec:
  preferredNodeSelectors:
    - {weight: 100, preference: {matchLabels: {kubernetes.io/hostname: n3}}}
    - {weight: 50, preference: {matchLabels: {kubernetes.io/hostname: n2}}}
`

// installMetalLB writes all that its speakers need. Its controller does not run.
func (c *cluster) installMetalLB(ctx context.Context) error {
	paths, err := filepath.Glob(filepath.Join(c.opts.peers.speakerCRDs, "*.yaml"))
	manifest := "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + speakerNamespace + "}"
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		manifest, err = manifest+"\n---\n"+string(text), errors.Join(err, readErr)
	}
	manifest += "\n---" + fmt.Sprintf(metalLBConfig, vipRange, vipRangeOf(ipv6Twin(vipRange.Addr())))
	objects, decodeErr := bed.DecodeManifest(manifest)
	if err := errors.Join(err, decodeErr); err != nil {
		return fmt.Errorf("read MetalLB's CRDs: %w", err)
	}
	for _, object := range objects {
		// A kind is served a moment after its definition is written.
		create := func() error { return c.bed.Client.Create(ctx, object, client.FieldValidation("Strict")) }
		if err := bed.Until(ctx, 30*time.Second, create); err != nil {
			return fmt.Errorf("create %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	for _, n := range c.nodes {
		err = errors.Join(err, c.addSpeakerPod(ctx, n))
	}
	return errors.Join(err, os.WriteFile(filepath.Join(c.bed.Dir, "secretkey"), []byte("wire"), 0o600))
}

// addSpeakerPod is how the speakers find each other.
func (c *cluster) addSpeakerPod(ctx context.Context, n *node) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: speakerNamespace, Name: n.name}}
	_, template := selectedTemplate(speakerLabel)
	pod.Labels, pod.Spec = template.Labels, template.Spec
	pod.Spec.NodeName = n.name
	if err := c.bed.Client.Create(ctx, pod); err != nil {
		return err
	}
	pod.Status.PodIP = n.address.String()
	return c.bed.Client.Status().Update(ctx, pod)
}

func (t *trial) speakerOn(n *node) (*bed.Process, error) {
	process := t.bed.NewProcess("speaker-"+n.name, t.opts.peers.speaker,
		"--namespace="+speakerNamespace, "--node-name="+n.name, "--pod-name="+n.name, "--port=0",
		"--ml-bindaddr="+n.address.String(), "--ml-labels=app="+speakerLabel, "--ml-secret-key-path="+t.bed.Dir,
	)
	process.Env = []string{"KUBECONFIG=" + t.bed.Kubeconfig}
	return process, nil
}

// assignAddresses does the work of MetalLB's controller.
func (t *trial) assignAddresses(ctx context.Context, object *corev1.Service, addresses []string) error {
	for _, address := range addresses {
		ingress := &object.Status.LoadBalancer.Ingress
		*ingress = append(*ingress, corev1.LoadBalancerIngress{IP: address})
	}
	return t.bed.Client.Status().Update(ctx, object)
}
