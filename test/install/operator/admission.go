package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// Priorities that the webhook must accept and refuse.
const (
	GoodPriority = "node-1, node-2"
	BadPriority  = "node-1, not a node!"
)

// Ours selects the chart's objects.
var Ours = client.MatchingLabels{"app.kubernetes.io/name": Name}

// TryService returns the API server's answer to a Service, and stores nothing.
func TryService(ctx context.Context, b *bed.Bed, priority string) error {
	service := bed.ServiceSpec{Namespace: metav1.NamespaceDefault, Name: "trial", Priority: priority}
	return b.Client.Create(ctx, service.Object(), client.DryRunAll)
}

// CheckValidates passes if the webhook itself refuses a bad Service, and admits a good one.
func CheckValidates(ctx context.Context, b *bed.Bed) error {
	switch err := TryService(ctx, b, BadPriority); {
	case err == nil:
		return errors.New("a bad Service was admitted")
	case !apierrors.IsInvalid(err) || bed.RefusedByPolicy(err) || !strings.Contains(err.Error(), bed.PriorityAnnotation):
		return fmt.Errorf("a bad Service failed for another reason: %w", err)
	}
	return TryService(ctx, b, GoodPriority)
}

// CheckTrusts passes if every webhook of ours has all the certificates of ca. The injector keeps
// earlier ones beside them until they expire.
func CheckTrusts(ctx context.Context, b *bed.Bed, ca []byte) error {
	var mutating admissionv1.MutatingWebhookConfigurationList
	var validating admissionv1.ValidatingWebhookConfiguration
	key := client.ObjectKey{Name: Name}
	if err := errors.Join(b.Client.List(ctx, &mutating, Ours), b.Client.Get(ctx, key, &validating)); err != nil {
		return err
	}
	bundles := map[string][]byte{}
	for _, configuration := range mutating.Items {
		for _, webhook := range configuration.Webhooks {
			bundles[webhook.Name] = webhook.ClientConfig.CABundle
		}
	}
	for _, webhook := range validating.Webhooks {
		bundles[webhook.Name] = webhook.ClientConfig.CABundle
	}
	wanted, err := cert.ParseCertsPEM(ca)
	if err != nil {
		return err
	}
	for name, bundle := range bundles {
		trusted, err := cert.ParseCertsPEM(bundle)
		if err != nil {
			return fmt.Errorf("the CA bundle of %s: %w", name, err)
		}
		for _, want := range wanted {
			if !slices.ContainsFunc(trusted, want.Equal) {
				return fmt.Errorf("%s does not trust %s with serial %x", name, want.Subject, want.SerialNumber)
			}
		}
	}
	return nil
}
