//go:build linux

package main

import (
	"context"
	"slices"
	"strings"
	"time"

	eventsv1 "k8s.io/api/events/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// What the API server knows of the product's doings. With kube-vip alone these samples are left out.

// sampleEvents notes for each Service whether one of its Events passes a test.
func (t *trial) sampleEvents(ctx context.Context, explains func(eventsv1.Event) bool) error {
	if !t.steered() {
		return nil
	}
	for _, s := range t.services {
		events, err := t.bed.ServiceEvents(ctx, t.namespace, s.name)
		if err != nil {
			return err
		}
		t.samples[explained] = append(t.samples[explained], oneIf(slices.ContainsFunc(events, explains)))
	}
	return nil
}

// asksToRestart passes an Event that names the kube-vip pod of one of the nodes.
func (t *trial) asksToRestart(nodes ...string) func(eventsv1.Event) bool {
	return func(event eventsv1.Event) bool {
		return slices.ContainsFunc(nodes, func(node string) bool {
			return strings.Contains(strings.ToLower(event.Note), "restart pod kube-system/"+t.nodes[node].kubelet.KubeVIPPodName())
		})
	}
}

// sampleLeaseWrites counts the product's Lease writes that pass a test, refused ones included, by the audit log.
func (t *trial) sampleLeaseWrites(m measure, since time.Time, counts func(bed.Request) bool) error {
	if !t.steered() {
		return nil
	}
	requests, err := t.bed.ProductRequests(since)
	writes := slices.DeleteFunc(requests, func(r bed.Request) bool { return r.Resource != "leases" || !r.IsWrite() || !counts(r) })
	t.samples[m] = []float64{float64(len(writes))}
	return err
}

// finishUndisturbed ends a scenario in which every VIP should stay on n3. It watches long enough for a Lease to
// expire and for a VIP that left to come back.
func (t *trial) finishUndisturbed(ctx context.Context) error {
	watch := time.Since(t.window.from) + max(t.opts.timings.LeaseDuration+t.opts.timings.LongestLook(), t.failbackTime())
	if err := t.finishMeasuring(ctx, ending{right: n3, unsteered: nodeNames, watch: watch}); err != nil {
		return err
	}
	return t.sampleLeaseWrites(leaseWrites, t.window.from, func(r bed.Request) bool { return r.Namespace == t.namespace })
}
