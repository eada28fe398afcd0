package balancer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// overdue is how long a VIPAssignment may go unwritten before the agents had better follow the pods themselves.
const overdue = 2 * time.Second

// heartbeat tells the agents that a balancer is at work.
type heartbeat struct {
	// unwritten has, for each Lease or VIPAssignment whose write to the agents fails, since when it has.
	unwritten sync.Map
	// refused names the VIPAssignment whose write failed last.
	refused atomic.Pointer[string]
	// Only beat touches these. last is when the last one began.
	last   time.Time
	wedged bool
}

func (b *Balancer) noteAssignmentWrite(key snapshot.Key, name string, failed bool) {
	if failed {
		b.heartbeat.refused.Store(&name)
		b.heartbeat.unwritten.LoadOrStore(key, b.Clock.Now())
	} else {
		b.heartbeat.unwritten.Delete(key)
	}
}

func (b *Balancer) noteAgent(node string) {
	b.Liveness.NoteAgent(node)
	b.WakeLease(b.Snapshot.HeartbeatKey())
}

// beat runs on the workers that move VIPs, so it stops if they are all stuck.
func (b *Balancer) beat(ctx context.Context) (time.Time, error) {
	now := b.Clock.Now()
	switch {
	case !b.leading() || b.options.DryRun || !b.Snapshot.Topology().HasAgents():
		return time.Time{}, nil
	case now.Sub(b.heartbeat.last) < record.HeartbeatPeriod:
		return b.heartbeat.last.Add(record.HeartbeatPeriod), nil
	}
	next, key := now.Add(record.HeartbeatPeriod), b.Snapshot.HeartbeatKey()
	if !b.speaksForCluster() || b.isBlind() || b.isWedged(ctx, now) {
		return next, nil
	}
	// The cache may be far behind after an API outage, and the agents' grace period is running.
	before, err := b.getLease(ctx, key)
	if err == nil {
		err = b.storeLease(ctx, key, before, func(lease *coordinationv1.Lease) {
			lease.Spec.RenewTime = new(metav1.NewMicroTime(now))
		})
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("writing Lease %s: %w", key, err)
	}
	b.heartbeat.last = now
	return next, nil
}

// isBlind reports whether the watch on Leases has yet to show the last beat. Then it shows no takeover either.
func (b *Balancer) isBlind() bool {
	cached := b.Snapshot.Lease(b.Snapshot.HeartbeatKey())
	return cached != nil && cached.Since.Before(b.heartbeat.last)
}

// isWedged reports whether the agents cannot be given their orders. Once that is so, it lasts until a write passes.
func (b *Balancer) isWedged(ctx context.Context, now time.Time) bool {
	h, failing := &b.heartbeat, false
	for _, since := range h.unwritten.Range {
		failing, h.wedged = true, h.wedged || now.Sub(since.(time.Time)) > overdue
	}
	if failing || !h.wedged {
		return h.wedged
	}
	// The write may only have ceased to be called for. One that changes nothing tells.
	var err error
	if stored := b.Snapshot.Assignment(*h.refused.Load()); stored != nil && stored.ResourceVersion != "" {
		ctx, cancel := context.WithTimeout(ctx, stall)
		defer cancel()
		err = b.API.WriteAssignment(ctx, stored, stored.DeepCopy())
	}
	h.wedged = err != nil && !isOvertaken(err)
	return h.wedged
}
