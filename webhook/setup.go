// Package webhook serves admission: the Service defaulter, the validators of Services and VIPPolicies, and the Lease
// gate.
package webhook

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Setup registers the webhooks. They answer from cluster once synced reports true, and admit until then.
func Setup(mgr manager.Manager, cluster *snapshot.Snapshot, synced func() bool) error {
	verdicts := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kube_vip_balancer_admission_verdicts_total",
		Help: "Admission requests, by webhook, verdict and reason.",
	}, []string{"webhook", "verdict", "reason"})
	if err := metrics.Registry.Register(verdicts); err != nil {
		return fmt.Errorf("registering metrics: %w", err)
	}
	decoder := admission.NewDecoder(mgr.GetScheme())
	serve := func(path string, handler admission.Handler) {
		mgr.GetWebhookServer().Register(path, &admission.Webhook{Handler: handler})
	}
	validate := &validator{decoder, cluster, synced}
	setDefault := counted("defaulter", admitOnPanic((&defaulter{decoder, cluster, synced}).judge), verdicts)
	serve("/default-service", refusingFirst(validate.judgeFaults, verdicts, setDefault))
	serve("/validate-service", counted("validator", validate.judge, verdicts))
	serve("/validate-policy", counted("policy", validate.judgePolicy, verdicts))
	gate := NewGate(clock.RealClock{}, cluster, synced)
	serve("/gate-lease", counted("gate", admitOnPanic(gate.judgeWith(decoder)), verdicts))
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

// refusingFirst names a Service's faults in the mutating phase, because the admission policy, which says less, comes
// before the validating one. Only a new Service goes on to be defaulted.
func refusingFirst(validate judge, verdicts *prometheus.CounterVec, next admission.Handler) admission.HandlerFunc {
	return func(ctx context.Context, request admission.Request) admission.Response {
		switch response, reason := admitOnPanic(validate)(ctx, request); {
		case reason == invalid:
			verdicts.WithLabelValues("validator", "denied", string(reason)).Inc()
			return response
		case request.Operation != admissionv1.Create:
			return admission.Allowed("")
		}
		return next.Handle(ctx, request)
	}
}
