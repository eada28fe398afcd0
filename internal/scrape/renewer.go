package scrape

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// ExpiryLabel, on the ServiceMonitor, has the token's expiry in Unix seconds. By default the Prometheus Operator
// watches no Secret outside Prometheus's namespace, but it reads them again when a ServiceMonitor's labels change.
const ExpiryLabel = "kube-vip-balancer.io/token-expires"

// The names that the chart gives.
const (
	accountName = "kube-vip-balancer-metrics-reader"
	secretName  = "kube-vip-balancer-metrics-token"
	monitorName = "kube-vip-balancer"
)

const (
	// tokenLife is also the limit in the chart's admission policy. Each renewal makes Prometheus reload its configuration.
	tokenLife   = 3 * time.Hour
	checkPeriod = time.Minute
)

var serviceMonitors = schema.GroupVersionResource{
	Group: "monitoring.coreos.com", Version: "v1", Resource: "servicemonitors",
}

// A Renewer keeps a current token in the Secret that the chart's ServiceMonitor names. Several may run at once.
type Renewer struct {
	accounts corev1client.ServiceAccountInterface
	secrets  corev1client.SecretInterface
	monitors metadata.ResourceInterface
}

// NewRenewer returns one for the install in namespace.
func NewRenewer(config *rest.Config, namespace string) (*Renewer, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	anyKind, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	return &Renewer{
		accounts: core.ServiceAccounts(namespace),
		secrets:  core.Secrets(namespace),
		monitors: anyKind.Resource(serviceMonitors).Namespace(namespace),
	}, nil
}

// Start runs until ctx ends. It only logs a failure, because the metrics are no reason to stop placing VIPs.
func (r *Renewer) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, checkPeriod)
		defer cancel()
		if err := r.RenewIfDue(ctx, time.Now()); err != nil {
			log.FromContext(ctx).Error(err, "Renewing the token for Prometheus failed")
		}
	}, checkPeriod)
	return nil
}

// RenewIfDue replaces a token that is missing or past a third of its life, and brings ExpiryLabel up to date.
func (r *Renewer) RenewIfDue(ctx context.Context, now time.Time) error {
	secret, err := r.secrets.Get(ctx, secretName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading Secret %s: %w", secretName, err)
	}
	expiry, isFresh := freshUntil(string(secret.Data[corev1.ServiceAccountTokenKey]), now)
	if !isFresh {
		expiry, err = r.renew(ctx)
		if err != nil {
			return err
		}
	}
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "%d"}}}`, ExpiryLabel, expiry.Unix())
	if _, err := r.monitors.Patch(ctx, monitorName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("labelling ServiceMonitor %s: %w", monitorName, err)
	}
	return nil
}

// freshUntil goes by the token's own times, since an API server may grant a shorter life than was asked for.
func freshUntil(token string, now time.Time) (expiry time.Time, isFresh bool) {
	claims := unverifiedClaims(token)
	if claims.IssuedAt == nil || claims.ExpiresAt == nil {
		return time.Time{}, false
	}
	issued, expiry := claims.IssuedAt.Time, claims.ExpiresAt.Time
	return expiry, now.Sub(issued) < expiry.Sub(issued)/3
}

func (r *Renewer) renew(ctx context.Context) (expiry time.Time, err error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: []string{Audience}, ExpirationSeconds: new(int64(tokenLife.Seconds())),
	}}
	granted, err := r.accounts.CreateToken(ctx, accountName, request, metav1.CreateOptions{})
	if err != nil {
		return time.Time{}, fmt.Errorf("requesting a token for ServiceAccount %s: %w", accountName, err)
	}
	patch := fmt.Appendf(nil, `{"stringData": {%q: %q}}`, corev1.ServiceAccountTokenKey, granted.Status.Token)
	if _, err := r.secrets.Patch(ctx, secretName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return time.Time{}, fmt.Errorf("writing Secret %s: %w", secretName, err)
	}
	return granted.Status.ExpirationTimestamp.Time, nil
}
