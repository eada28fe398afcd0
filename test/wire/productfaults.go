//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// killedMidHandover starts the handovers over the time that one takes, so that the kill meets each at another point.
func killedMidHandover(ctx context.Context, t *trial) error {
	timings := t.opts.timings
	handover := timings.RenewDeadline + timings.RetryPeriod
	t.startMeasuring()
	err := t.staggered(ctx, handover, func(s *service) error {
		return t.setPriority(ctx, s, n2First)
	})
	if err := errors.Join(err, t.sleepUntil(ctx, handover), t.endProduct(ctx, syscall.SIGKILL)); err != nil {
		return err
	}
	var caught []float64
	for _, s := range t.services {
		holder, err := t.bed.LeaseHolder(ctx, t.namespace, s.name)
		if err != nil {
			return err
		}
		caught = append(caught, oneIf(strings.HasPrefix(holder, placeholderPrefix)))
	}
	if t.steered() && !slices.Contains(caught, 1) {
		return errors.New("no handover was under way when the product was killed")
	}
	watch := handover + timings.LeaseDuration + 2*timings.LongestLook()
	err = t.finishMeasuring(ctx, ending{unsteered: nodeNames, watch: watch})
	if err == nil && t.steered() {
		t.samples[caughtMidway] = caught
	}
	return err
}

func leaderNodeDies(ctx context.Context, t *trial) error {
	if !t.steered() {
		return nodeDies(ctx, t)
	}
	// The calls leave the API server with open connections to both replicas.
	if err := errors.Join(t.checkWebhooksAnswer(ctx), t.makeLeader(ctx, n3)); err != nil {
		return err
	}
	if t.hasAgents() {
		if err := t.awaitRestOnN3(ctx); err != nil {
			return err
		}
		return nodeDiesWithAPIConnection(ctx, t)
	}
	if err := nodeDies(ctx, t); err != nil {
		return err
	}
	return t.measureAdmissions(ctx)
}

// productRestarts does so twice: gracefully, and as after a crash.
func productRestarts(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := errors.Join(t.endProduct(ctx, syscall.SIGTERM), t.reviveProduct(ctx)); err != nil {
		return err
	}
	// A window in which a wrong first impression would turn into a move.
	if err := bed.Sleep(ctx, t.opts.timings.LeaseDuration); err != nil {
		return err
	}
	if err := errors.Join(t.endProduct(ctx, syscall.SIGKILL), t.reviveProduct(ctx)); err != nil {
		return err
	}
	return t.finishUndisturbed(ctx)
}
