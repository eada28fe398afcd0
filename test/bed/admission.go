package bed

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

func (b *Bed) prepareWebhook(context.Context) (err error) {
	b.webhookAddress, err = FreeAddress(loopback)
	if err != nil {
		return err
	}
	b.CertDir = filepath.Join(b.Dir, "webhook-certs")
	b.webhookCA, err = writeServingCertificate(b.CertDir, loopback)
	return err
}

// InstallWebhookConfigurations points the manifest's webhooks at the bed's webhook address, and waits until the
// API server calls them. StartWebhook does this; call it directly for a cluster whose webhook never came up.
func (b *Bed) InstallWebhookConfigurations(ctx context.Context) error {
	for _, shipped := range b.webhookConfigurations {
		configuration := shipped.DeepCopy()
		for _, webhook := range webhooksOf(configuration) {
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{
				"url":      "https://" + b.webhookAddress + path,
				"caBundle": base64.StdEncoding.EncodeToString(b.webhookCA),
			}
		}
		if err := b.apply(ctx, configuration); err != nil {
			return err
		}
	}
	return UntilWithBackOff(ctx, time.Minute, func() error { return b.checkWebhooksCalled(ctx) })
}

// checkWebhooksCalled asks the API server's metrics, so that it does not depend on what the webhook answers.
func (b *Bed) checkWebhooksCalled(ctx context.Context) error {
	probe := ServiceSpec{Namespace: metav1.NamespaceDefault, Name: "webhook-probe", Priority: "webhook-probe"}
	_ = b.Client.Create(ctx, probe.Object(), client.DryRunAll)
	_ = b.Client.Create(ctx, &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: probe.Name}}, client.DryRunAll)
	metrics, err := b.APIServerMetrics(ctx)
	if err != nil {
		return err
	}
	called := func(webhook map[string]any) bool {
		return metrics.Has(WebhookCallsMetric, "name", fmt.Sprint(webhook["name"]))
	}
	for _, configuration := range b.webhookConfigurations {
		// A configuration takes effect as a whole.
		if webhooks := webhooksOf(configuration); len(webhooks) > 0 && !slices.ContainsFunc(webhooks, called) {
			return fmt.Errorf("%s %s has not taken effect", configuration.GetKind(), configuration.GetName())
		}
	}
	return nil
}

func webhooksOf(configuration *unstructured.Unstructured) []map[string]any {
	items, _ := configuration.Object["webhooks"].([]any)
	var webhooks []map[string]any
	for _, item := range items {
		if webhook, ok := item.(map[string]any); ok {
			webhooks = append(webhooks, webhook)
		}
	}
	return webhooks
}

// RefusedByPolicy reports whether an admission policy gave an error. For an annotation, that means no webhook answered.
func RefusedByPolicy(err error) bool {
	return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'kube-vip-balancer-")
}
