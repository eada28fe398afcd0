package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	restWindow     = 20 * time.Second
	requestsMetric = "rest_client_requests_total"
)

type restFigures struct {
	// requests leaves out the leader election, which alone uses PUT on a Lease.
	requests float64
	// reconciles are the balancer's looks at a Lease or a VIPAssignment. Placement runs in nothing else.
	reconciles              float64
	webhookCPU, balancerCPU float64
}

func (s *site) measureRest(ctx context.Context, f *figures) error {
	// The balancer takes one more look at each Lease when two equal intervals have shown it the retry period.
	const roundsToLearn = 4
	err := bed.Until(ctx, patience, func() error {
		if s.leases.rounds.Load() < roundsToLearn {
			return errors.New("too few renewals")
		}
		return nil
	})
	if err != nil {
		return err
	}
	webhookBefore, webhookErr := s.webhook.Metrics(ctx)
	balancerBefore, balancerErr := s.balancer.Metrics(ctx)
	serverBefore, serverErr := s.APIServerMetrics(ctx)
	if err := errors.Join(webhookErr, balancerErr, serverErr, bed.Sleep(ctx, restWindow)); err != nil {
		return err
	}
	webhookAfter, webhookErr := s.webhook.Metrics(ctx)
	balancerAfter, balancerErr := s.balancer.Metrics(ctx)
	serverAfter, serverErr := s.APIServerMetrics(ctx)
	errs := []error{webhookErr, balancerErr, serverErr}
	growth := func(before, after bed.Metrics, name string, labels ...string) float64 {
		grown, err := after.Growth(before, name, labels...)
		errs = append(errs, err)
		return grown
	}

	const requests, cpu = requestsMetric, "process_cpu_seconds_total"
	reconciles := func(controller string) float64 {
		return growth(balancerBefore, balancerAfter, "controller_runtime_reconcile_total", "controller", controller)
	}
	_, err = balancerAfter.Sum("controller_runtime_reconcile_total", "controller", "leases")
	errs = append(errs, err)
	elections := growth(balancerBefore, balancerAfter, requests, "method", http.MethodPut) -
		growth(serverBefore, serverAfter, "apiserver_request_total", "resource", "vipassignments", "verb", "PUT")
	if elections <= 0 {
		errs = append(errs, errors.New("the balancer's metrics show not even its leader election"))
	}
	all := growth(webhookBefore, webhookAfter, requests) + growth(balancerBefore, balancerAfter, requests)
	f.rest = restFigures{
		requests:    all - elections,
		reconciles:  reconciles("leases") + reconciles("assignments"),
		webhookCPU:  growth(webhookBefore, webhookAfter, cpu) / restWindow.Seconds(),
		balancerCPU: growth(balancerBefore, balancerAfter, cpu) / restWindow.Seconds(),
	}
	return errors.Join(errs...)
}
