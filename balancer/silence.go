package balancer

import (
	"context"
	"fmt"
	"maps"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// renewalSlack is how late a renewal may be before it counts as missed.
	renewalSlack = 300 * time.Millisecond
	// silencePoll is how often a silent or benched node is looked at.
	silencePoll = time.Second
	// A node without a heartbeat Lease can give no sign of life, so its bench lapses once it would have turned NotReady.
	benchWithoutHeartbeat = time.Minute
)

// nodeTurn is one look at one node.
type nodeTurn struct {
	*Balancer
	alarm
	node        string
	watch       *nodeWatch
	lastRenewal time.Time
}

// overdue is a Lease that its holder should have renewed, and since when the holder has renewed none.
type overdue struct {
	key       snapshot.Key
	lease     *snapshot.Lease
	since     time.Time
	successor string
	expired   bool
}

// ReconcileNode benches a node that has fallen silent and lifts the bench at a sign of life. It returns how soon to
// call it again, or 0. While the node renews its Leases it makes no request. Calls for one node must not overlap.
func (b *Balancer) ReconcileNode(ctx context.Context, node string) (time.Duration, error) {
	if !b.leading.Load() {
		return 0, nil
	}
	t := &nodeTurn{Balancer: b, alarm: alarm{now: b.Clock.Now()}, node: node, watch: b.watchOf(node), lastRenewal: b.Cluster.Life(node).LastRenewal}
	if err := t.listenForLife(ctx); err != nil {
		return 0, fmt.Errorf("reading the heartbeat of node %s: %w", node, err)
	}
	if err := t.listenForSilence(ctx); err != nil {
		return 0, fmt.Errorf("checking on node %s: %w", node, err)
	}
	if t.wait > 0 {
		t.wait = max(t.wait-b.Clock.Since(t.now), time.Millisecond)
	}
	return t.wait, nil
}

func (t *nodeTurn) listenForLife(ctx context.Context) error {
	topology := t.Cluster.Topology()
	silence, benched := topology.State.Silent[t.node]
	if !benched {
		t.watch.benchedAt = time.Time{}
		return nil
	}
	if t.watch.benchedAt.IsZero() {
		t.watch.benchedAt = t.now // benched by an earlier leader
	}
	// A node that is not Ready needs no bench, and turning Ready again is a sign of life.
	node, _ := topology.Nodes.Get(t.node)
	lift := !node.Ready
	if !lift {
		heartbeat, err := t.heartbeat(ctx, t.node)
		if err != nil {
			return err
		}
		lift = !heartbeat.Equal(&silence.Heartbeat) || heartbeat.IsZero() && t.now.Sub(t.watch.benchedAt) > benchWithoutHeartbeat
	}
	if !lift {
		t.wakeAt(t.now.Add(silencePoll))
		return nil
	}
	log.FromContext(ctx).Info("Node is off the bench", "node", t.node, "ready", node.Ready)
	t.watch.benchedAt = time.Time{}
	t.Cluster.LiftBench(t.node)
	return nil
}

func (t *nodeTurn) listenForSilence(ctx context.Context) error {
	t.mu.Lock()
	leases, lostLease := maps.Clone(t.watch.leases), t.watch.lostLease
	t.mu.Unlock()

	suspect, expired := t.scan(leases)
	if suspect != nil {
		if settled, err := t.investigate(ctx, suspect); err != nil || !settled {
			return err
		}
	}
	if lostLease && t.now.Sub(t.lastRenewal) > evidenceLife {
		if err := t.benchNode(ctx, false); err != nil {
			return err
		}
	}
	if lostLease {
		t.changeWatch(t.node, func(w *nodeWatch) (wake bool) { w.lostLease = false; return false })
	}
	t.watch.checkedUntil = t.now
	for _, key := range expired {
		t.WakeLease(key)
	}
	return nil
}

// scan returns the Lease that best shows the node's silence, if it is silent, and those that have newly expired.
func (t *nodeTurn) scan(leases map[snapshot.Key]watchedLease) (suspect *overdue, expired []snapshot.Key) {
	for key, watched := range leases {
		// Renewals are not announced, so even a Lease that has been given up on is looked at again.
		t.wakeAt(t.now.Add(watched.timings.RetryPeriod))
		lease := t.Cluster.Lease(key)
		if lease == nil || lease.Phase != snapshot.Held {
			continue
		}
		since := t.silentSince(lease)
		due, expiry := since.Add(watched.timings.RetryPeriod), since.Add(watched.timings.Duration)
		if !t.reached(due.Add(renewalSlack)) || !expiry.After(t.watch.checkedUntil) {
			continue
		}
		candidate := &overdue{key: key, lease: lease, since: since, successor: watched.successor, expired: t.reached(expiry)}
		if candidate.expired {
			expired = append(expired, key)
		}
		if t.lastRenewal.Before(due) && (suspect == nil || candidate.outweighs(suspect)) {
			suspect = candidate
		}
	}
	return suspect, expired
}

func (o *overdue) outweighs(other *overdue) bool {
	switch {
	case o.expired != other.expired:
		return o.expired
	case (o.successor == "") != (other.successor == ""):
		return o.successor != ""
	}
	return o.key.String() < other.key.String()
}

// investigate benches the node if the silence is its own. It is not settled while the fault may be ours.
func (t *nodeTurn) investigate(ctx context.Context, suspect *overdue) (settled bool, err error) {
	t.wakeAt(t.now.Add(silencePoll))
	live, err := t.getLease(ctx, suspect.key)
	if err != nil {
		return false, err
	}
	if live.ResourceVersion != suspect.lease.Object.ResourceVersion {
		if t.watch.lagging == suspect.lease {
			t.Doubt() // the watch has stopped delivering
		}
		t.watch.lagging = suspect.lease
		t.wakeAt(t.now.Add(renewalSlack))
		return false, nil
	}

	topology, unreachable := t.Cluster.Topology(), false
	if kubelet := topology.Kubelet(t.node); t.options.EarlyFailover && kubelet != "" && suspect.successor != "" && !topology.State.Silent[t.node].Unreachable {
		answers := t.Prober.Answer(ctx, kubelet, topology.Kubelet(suspect.successor))
		unreachable = !answers[0] && answers[1]
	}
	if !t.Cluster.Life(t.node).LastRenewal.Equal(t.lastRenewal) || !t.silentSince(suspect.lease).Equal(suspect.since) {
		return false, nil
	}
	if unreachable || suspect.expired {
		return true, t.benchNode(ctx, unreachable)
	}
	return true, nil
}

func (t *nodeTurn) benchNode(ctx context.Context, unreachable bool) error {
	topology := t.Cluster.Topology()
	node, _ := topology.Nodes.Get(t.node)
	if !node.Ready || node.Benched && !unreachable {
		return nil
	}
	heartbeat, err := t.heartbeat(ctx, t.node)
	if err != nil {
		return err
	}
	log.FromContext(ctx).Info("Node fell silent and is benched", "node", t.node, "unreachable", unreachable)
	if !unreachable && t.isFresh(heartbeat) {
		hung := &hungKubeVip{incarnation: topology.Fleet.On(t.node).Incarnation, lastRenewal: t.lastRenewal}
		t.changeWatch(t.node, func(w *nodeWatch) (wake bool) { w.hung = hung; return false })
	}
	t.watch.benchedAt = t.now
	t.Cluster.Bench(t.node, record.Silence{Unreachable: unreachable, Heartbeat: heartbeat}, t.lastRenewal)
	t.wakeAt(t.now.Add(silencePoll))
	return nil
}
