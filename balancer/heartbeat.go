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

const (
	// overdue is how long a VIPAssignment may go unwritten before the agents had better leave all to kube-vip.
	overdue = 2 * time.Second
	// catchUp lets a new leader find out what kube-vip has done while the agents were stood down.
	catchUp = time.Second
)

// heartbeat tells the agents that a balancer is at work.
type heartbeat struct {
	// unwritten has, for each Lease or VIPAssignment whose write to the agents fails, since when it has.
	unwritten sync.Map
	notBefore atomic.Pointer[time.Time]
}

func (b *Balancer) noteAssignmentWrite(key snapshot.Key, failed bool) {
	if failed {
		b.heartbeat.unwritten.LoadOrStore(key, b.Clock.Now())
	} else {
		b.heartbeat.unwritten.Delete(key)
	}
}

func (b *Balancer) noteAgent(node string) {
	b.Liveness.NoteAgent(node)
	b.WakeLease(b.Snapshot.HeartbeatKey())
}

// holdFirstBeat is for a new leader. Agents that are not stood down are counting on its first beat.
func (b *Balancer) holdFirstBeat() {
	at, topology := b.Clock.Now(), b.Snapshot.Topology()
	for node := range topology.Nodes.All() {
		if agent := topology.Agent(node.Name); agent != nil && agent.StoodDown {
			at = b.Clock.Now().Add(catchUp)
		}
	}
	b.heartbeat.notBefore.Store(&at)
}

// beat runs on the workers that move VIPs, so it stops if they are all stuck.
func (b *Balancer) beat(ctx context.Context) (time.Time, error) {
	now := b.Clock.Now()
	switch {
	case !b.leading() || b.options.DryRun || !b.Snapshot.Topology().HasAgents():
		return time.Time{}, nil
	case now.Before(*b.heartbeat.notBefore.Load()):
		return *b.heartbeat.notBefore.Load(), nil
	}
	next, wedged := now.Add(record.HeartbeatPeriod), !b.speaksForCluster()
	for _, since := range b.heartbeat.unwritten.Range {
		wedged = wedged || now.Sub(since.(time.Time)) > overdue
	}
	if wedged {
		return next, nil
	}
	// The cache may be far behind after an API outage, and the agents' grace period is running.
	key := b.Snapshot.HeartbeatKey()
	before, err := b.getLease(ctx, key)
	if err == nil {
		err = b.storeLease(ctx, key, before, func(lease *coordinationv1.Lease) {
			lease.Spec.RenewTime = new(metav1.NewMicroTime(now))
		})
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("writing Lease %s: %w", key, err)
	}
	b.heartbeat.notBefore.Store(&next)
	return next, nil
}
