//go:build linux

package main

import (
	"context"
	"errors"
	"time"
)

const (
	// A displaced kube-vip announces for up to 12 s more, and the new one may take an ARP tick to win the client back.
	// The long drain outlasts that. The short one does not.
	shortDrain, longDrain = 10 * time.Second, 16 * time.Second

	flapTime = 2 * time.Second
	// flaps is odd, so the pod ends as failed, and lasts longer than a failback takes.
	flaps = 17
)

// rollsTo replaces each pod on n3 with one on a node, as a Deployment does: the old pod is told to go as soon as
// the new one is ready. n2 starts without a pod, and n1 keeps its own throughout.
func rollsTo(node string, drainTime time.Duration) script {
	return func(ctx context.Context, t *trial) error {
		t.standby = n1
		for _, s := range t.services {
			t.setServing(s, n2, false)
			if err := t.bed.DeletePod(ctx, t.namespace, s.podOn(n2)); err != nil {
				return err
			}
		}
		if err := t.startOnPreferredNode(ctx); err != nil {
			return err
		}
		t.startMeasuring()
		period := t.spread()
		err := t.staggered(ctx, period, func(s *service) error {
			t.setServing(s, node, true)
			return errors.Join(t.addPod(ctx, s, s.name+"-new", node), t.bed.TerminatePod(ctx, t.namespace, s.podOn(n3)))
		})
		if err := errors.Join(err, t.sleepUntil(ctx, drainTime)); err != nil {
			return err
		}
		err = t.staggered(ctx, period, func(s *service) error {
			t.setServing(s, n3, node == n3)
			return t.bed.DeletePod(ctx, t.namespace, s.podOn(n3))
		})
		if err != nil {
			return err
		}
		unsteered := []string{node, n1}
		if !t.opts.local() {
			unsteered = nodeNames
		}
		watch := t.elapsed() + t.opts.timings.LongestLook()
		return t.finishMeasuring(ctx, ending{right: node, unsteered: unsteered, watch: watch})
	}
}

func podFlaps(ctx context.Context, t *trial) error {
	t.startMeasuring()
	for flap := range flaps {
		if err := t.sleepUntil(ctx, time.Duration(flap)*flapTime); err != nil {
			return err
		}
		if err := t.setPodsReadyOver(ctx, flapTime, n3, flap%2 == 1); err != nil {
			return err
		}
	}
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: t.withoutPodOnN3()})
}

// withoutPodOnN3 lists where kube-vip alone may then leave the VIPs.
func (t *trial) withoutPodOnN3() []string {
	if t.opts.local() {
		return allButN3
	}
	return nodeNames
}
