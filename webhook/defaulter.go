package webhook

import (
	"context"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	defaulted  Reason = "Defaulted"
	alreadySet Reason = "AlreadySet"
	noChoice   Reason = "NoChoice"
)

var vipHostPath = "/metadata/annotations/" + strings.ReplaceAll(kubevip.VIPHostKey, "/", "~1")

type defaulter struct {
	decoder admission.Decoder
	cluster *snapshot.Snapshot
	synced  func() bool
}

// judge answers with one patch operation instead of a re-encoded Service, so that nothing else can change.
func (d *defaulter) judge(ctx context.Context, request admission.Request) (admission.Response, Reason) {
	var service corev1.Service
	if err := d.decoder.Decode(request, &service); err != nil {
		return admitDespite(ctx, err)
	}
	service.Namespace = request.Namespace
	switch {
	case service.Annotations[kubevip.VIPHostKey] != "":
		return admission.Allowed(""), alreadySet
	case !d.synced():
		return admission.Allowed(""), undecided
	case d.cluster.PublishedState().Settings.DryRun:
		return admission.Allowed(""), dryRun
	}
	node := d.cluster.Preview(&service)
	if node == "" {
		return admission.Allowed(""), noChoice
	}
	identity := d.cluster.Identity(service.Namespace, node)
	return admission.Patched("", jsonpatch.NewOperation("add", vipHostPath, identity.Name)), defaulted
}
