package balancer

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// kube-vip writes vipHost within moments of taking over.
const vipHostGrace = 5 * time.Second

// tendServices corrects a vipHost that kube-vip has left wrong. It does so once for each holder, so that it cannot
// get into a fight with a tool that keeps putting another value back.
func (t *turn) tendServices(ctx context.Context, holder string) error {
	if !t.mayWrite() || t.memory.correctedFor.Equal(t.Lease.HeldSince) {
		return nil
	}
	corrected := false
	for _, service := range t.Services {
		if service.VIPHost() == "" || t.Topology.NodeOf(service.VIPHost()) == holder || !t.reached(t.Lease.HeldSince.Add(vipHostGrace)) {
			continue
		}
		if err := t.annotate(ctx, service, kubevip.VIPHostKey, t.Lease.Holder()); err != nil {
			return err
		}
		corrected = true
	}
	if corrected {
		t.memory.correctedFor = t.Lease.HeldSince
	}
	return nil
}

// wakeSleepers changes a Service once after a move, because kube-vip up to v0.8.7 competes again for the Lease of a
// Cluster Service only when the Service changes. Left asleep, the old holder could not take over if the new one failed.
func (t *turn) wakeSleepers(ctx context.Context) error {
	move := t.Lease.Record.Move
	from := t.kubeVip(move.From)
	failedPickup := move.Reason == placement.FailedPickup
	if !t.mayWrite() || move.From == "" || !from.SleepsAfterLoss() && (from.Version != "" || !failedPickup) {
		return nil
	}
	mark := move.Started.UTC().Format(time.RFC3339)
	for _, service := range t.Services {
		if service.Local || service.Object.Annotations[record.WakeKey] == mark {
			continue
		}
		if failedPickup || t.reached(move.Started.Add(t.timings(move.From).Linger()+time.Second)) {
			if err := t.annotate(ctx, service, record.WakeKey, mark); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *turn) annotate(ctx context.Context, service *snapshot.Service, key, value string) error {
	err := t.request(ctx, writeTimeout, func(ctx context.Context) error { return t.API.AnnotateService(ctx, service.Object, key, value) })
	if err != nil && !isOvertaken(err) {
		return fmt.Errorf("annotating Service %s: %w", service.Key, err)
	}
	return nil
}
