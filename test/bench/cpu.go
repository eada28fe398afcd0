package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// cpuWindow is the length of every measurement of processor time, so that they compare.
const cpuWindow = 5 * time.Second

// cpu is the processor time of the webhook and the balancer together.
func (s *site) cpu() (time.Duration, error) {
	webhook, webhookErr := s.webhook.Usage()
	balancer, balancerErr := s.balancer.Usage()
	return webhook.CPU + balancer.CPU, errors.Join(webhookErr, balancerErr)
}

// cpuFor returns the processor time of one window, over the first four fifths of which it makes the changes.
// The rest is for the product to finish.
func (s *site) cpuFor(
	ctx context.Context, changes int, change func(context.Context, int) error,
) (time.Duration, error) {
	before, err := s.cpu()
	if err != nil {
		return 0, err
	}
	started := time.Now()
	for i := range changes {
		due := started.Add(cpuWindow * 4 / 5 * time.Duration(i) / time.Duration(changes))
		if err := errors.Join(bed.Sleep(ctx, time.Until(due)), change(ctx, i)); err != nil {
			return 0, err
		}
	}
	if err := bed.Sleep(ctx, time.Until(started.Add(cpuWindow))); err != nil {
		return 0, err
	}
	after, err := s.cpu()
	return after - before, err
}

// awaitRest waits until the balancer asks nothing of the API server, and the product has little to do.
func (s *site) awaitRest(ctx context.Context) error {
	const window, mostCPU = 2 * time.Second, time.Second
	return bed.Until(ctx, patience, func() error {
		before, beforeErr := s.balancer.Metrics(ctx)
		cpuBefore, cpuErr := s.cpu()
		if err := errors.Join(beforeErr, cpuErr, bed.Sleep(ctx, window)); err != nil {
			return err
		}
		after, afterErr := s.balancer.Metrics(ctx)
		cpuAfter, cpuErr := s.cpu()
		requests, err := after.Growth(before, requestsMetric)
		if used := cpuAfter - cpuBefore; requests > 0 || used > mostCPU {
			err = fmt.Errorf("not at rest: %.0f requests and %v of processor time in %v", requests, used, window)
		}
		return errors.Join(afterErr, cpuErr, err)
	})
}
