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

const (
	// kube-vip writes vipHost within moments of taking over.
	vipHostGrace = 5 * time.Second
	// wakeWindow outlasts a restart of the balancer.
	wakeWindow = time.Minute
)

// tendServices corrects a vipHost that kube-vip has left wrong. It does so once for each holder, so that it cannot
// get into a fight with a tool that keeps putting another value back.
func (t *turn) tendServices(ctx context.Context, holder string) error {
	if !t.mayWrite() || t.memory.correctedFor.Equal(t.Lease.HeldSince) {
		return nil
	}
	corrected, overtaken := false, false
	for _, service := range t.Services {
		if service.VIPHost() == "" || t.Topology.NodeOf(service.VIPHost()) == holder || !t.reached(t.Lease.HeldSince.Add(vipHostGrace)) {
			continue
		}
		written, err := t.annotate(ctx, service, kubevip.VIPHostKey, t.Lease.Holder())
		if err != nil {
			return err
		}
		corrected, overtaken = corrected || written, overtaken || !written
	}
	if corrected && !overtaken {
		t.memory.correctedFor = t.Lease.HeldSince
	}
	return nil
}

// wakeSleepers changes a Service once after a move, because kube-vip up to v0.8.7 competes again for the Lease of a
// Cluster Service only when the Service changes. Left asleep, the old holder could not take over if the new one failed.
// On those versions the change takes the address away for a moment, so it is made only for a kube-vip that is alive.
func (t *turn) wakeSleepers(ctx context.Context) error {
	move := t.Lease.Record.Move
	from, due := t.kubeVip(move.From), move.Started.Time
	switch {
	case move.Reason == placement.FailedPickup && (from.SleepsAfterLoss() || from.Version == ""):
	case move.Kind == record.Handover && from.SleepsAfterLoss() && from.Incarnation == move.FromIncarnation && t.decision().Of(move.From).Able:
		due = due.Add(t.timings(move.From).Linger() + time.Second)
	default:
		return nil
	}
	if !t.mayWrite() || t.memory.wokenFor.Equal(move.Started.Time) || !t.reached(due) || t.now.After(due.Add(wakeWindow)) {
		return nil
	}
	mark := move.Started.UTC().Format(time.RFC3339)
	for _, service := range t.Services {
		if service.Local || service.Object.Annotations[record.WakeKey] == mark {
			continue
		}
		// Any other change that came first has woken it just as well.
		if _, err := t.annotate(ctx, service, record.WakeKey, mark); err != nil {
			return err
		}
	}
	t.memory.wokenFor = move.Started.Time
	return nil
}

func (t *turn) annotate(ctx context.Context, service *snapshot.Service, key, value string) (written bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err = t.API.AnnotateService(ctx, service.Object, key, value); err != nil && !isOvertaken(err) {
		return false, fmt.Errorf("annotating Service %s: %w", service.Key, err)
	}
	return err == nil, nil
}
