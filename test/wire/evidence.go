//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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
			pod := t.nodes[node].kubelet.KubeVIPPodName()
			return strings.Contains(strings.ToLower(event.Note), "restart pod kube-system/"+pod)
		})
	}
}

// sampleLeaseWrites counts the product's Lease writes that pass a test, refused ones included, by the audit log.
func (t *trial) sampleLeaseWrites(m measure, since time.Time, counts func(bed.Request) bool) error {
	if !t.steered() {
		return nil
	}
	requests, err := t.bed.ProductRequests(since)
	writes := slices.DeleteFunc(requests, func(r bed.Request) bool {
		return r.Resource != "leases" || !r.IsWrite() || !counts(r)
	})
	t.samples[m] = []float64{float64(len(writes))}
	return err
}

// watchLeaseHolders follows the trial's Leases until sample is called, which notes for each Service whether its
// Lease ever named a node, as holder or as a handover's target.
func (t *trial) watchLeaseHolders(ctx context.Context) (sample func(m measure, node string) error, err error) {
	leases, err := t.bed.Clientset.CoordinationV1().Leases(t.namespace).Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	type naming struct{ lease, node string }
	named, ended := map[naming]bool{}, make(chan struct{})
	go func() {
		defer close(ended)
		for event := range leases.ResultChan() {
			if lease, ok := event.Object.(*coordinationv1.Lease); ok {
				holder := ptr.Deref(lease.Spec.HolderIdentity, "")
				named[naming{lease.Name, strings.TrimPrefix(holder, placeholderPrefix)}] = true
			}
		}
	}()
	return func(m measure, node string) error {
		select {
		case <-ended:
			return errors.New("the watch of the Leases ended early")
		default:
		}
		leases.Stop()
		<-ended
		if t.steered() && t.samples != nil {
			for _, s := range t.services {
				t.samples[m] = append(t.samples[m], oneIf(named[naming{s.lease(), node}]))
			}
		}
		return nil
	}, nil
}

// finishUndisturbed ends a scenario in which every VIP should stay on n3. It watches long enough for a Lease to
// expire and for a VIP that left to come back.
func (t *trial) finishUndisturbed(ctx context.Context) error {
	watch := t.elapsed() + max(t.opts.timings.LeaseDuration+t.opts.timings.LongestLook(), t.failbackTime())
	if err := t.finishMeasuring(ctx, ending{right: n3, unsteered: nodeNames, watch: watch}); err != nil {
		return err
	}
	return t.sampleLeaseWrites(leaseWrites, t.window.from, func(r bed.Request) bool { return r.Namespace == t.namespace })
}
