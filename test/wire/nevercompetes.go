//go:build linux

package main

import (
	"context"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// rounds is enough to use up every node, if each handover costs one.
const rounds = 3

func lacksNeverCompeting(b kubeVIPBinary) string {
	if b.versionIn("1.1.0", "1.2.2") {
		return ""
	}
	return "a kube-vip that never competes again for a Lease that it lost (v1.1.0 to v1.2.1)"
}

// neverCompetesAgain fails the pods on n3 and lets them return, round after round.
func neverCompetesAgain(ctx context.Context, t *trial) error {
	t.startMeasuring()
	served, lost := slices.Repeat([]float64{1}, len(t.services)), make([]float64, len(t.services))
	noteServed := func() {
		for i, s := range t.services {
			served[i] *= oneIf(t.recorder.servedBy(s.vips[0]) != "")
		}
	}
	for range rounds {
		if err := t.setPodsReady(ctx, n3, false); err != nil {
			return err
		}
		// VIPs that do not get there are a result, not an error.
		_ = bed.Until(ctx, t.settleTimeout(), func() error {
			return bed.Throughout(ctx, 2*answerTimeout, func() error { return t.checkServedBy(t.withoutPodOnN3()) })
		})
		noteServed()

		failback := span{from: time.Now()}
		if err := t.setPodsReady(ctx, n3, true); err != nil {
			return err
		}
		if err := bed.Sleep(ctx, t.failbackTime()); err != nil {
			return err
		}
		failback.to = time.Now()
		noteServed()
		for i, s := range t.services {
			t.recorder.with(s.vips[0], func(h *history) {
				total, _ := lengths(h.outages(failback))
				lost[i] += total.Seconds()
			})
		}
	}
	if err := t.finishMeasuring(ctx, ending{unsteered: nodeNames}); err != nil {
		return err
	}
	t.samples[stayedServed], t.samples[failbackOutage] = served, lost
	return t.sampleEvents(ctx, t.asksToRestart(nodeNames...))
}
