// Package webhook serves admission: the Service defaulter, the Service validator and the Lease gate.
package webhook

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Setup registers the three webhooks. They answer from cluster once synced reports true, and admit until then.
func Setup(mgr manager.Manager, cluster *snapshot.Snapshot, synced func() bool) error {
	verdicts := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kube_vip_balancer_admission_verdicts_total",
		Help: "Admission requests, by webhook, verdict and reason.",
	}, []string{"webhook", "verdict", "reason"})
	if err := metrics.Registry.Register(verdicts); err != nil {
		return fmt.Errorf("registering metrics: %w", err)
	}
	decoder := admission.NewDecoder(mgr.GetScheme())
	serve := func(path, name string, judge judge) {
		mgr.GetWebhookServer().Register(path, &admission.Webhook{Handler: counted(name, judge, verdicts)})
	}
	serve("/default-service", "defaulter", admitOnPanic((&defaulter{decoder, cluster, synced}).judge))
	serve("/validate-service", "validator", (&validator{decoder, cluster, synced}).judge)
	serve("/gate-lease", "gate", admitOnPanic(NewGate(clock.RealClock{}, cluster, synced).judgeWith(decoder)))
	return nil
}

// Reason labels an admission verdict in the metrics.
type Reason string

// Reasons that more than one webhook gives.
const (
	undecided Reason = "InDoubt"
	dryRun    Reason = "DryRun"
)

type judge func(context.Context, admission.Request) (admission.Response, Reason)

// counted exists because a denial is HTTP 200 in controller-runtime's own metrics.
func counted(name string, judge judge, verdicts *prometheus.CounterVec) admission.HandlerFunc {
	return func(ctx context.Context, request admission.Request) admission.Response {
		response, reason := judge(ctx, request)
		verdict := "denied"
		if response.Allowed {
			verdict = "allowed"
		}
		verdicts.WithLabelValues(name, verdict, string(reason)).Inc()
		return response
	}
}
