package balancer

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// nodeWatch is what we keep about a node.
type nodeWatch struct {
	answers, beats finding

	// Guarded by Balancer.mu.
	leases map[snapshot.Key]watchedLease
	// lostLease is set when a Lease has expired under the node and gone to another.
	lostLease bool
	// hung is set when a Lease has expired under the node although its heartbeats went on.
	hung *hungKubeVip

	// Only ReconcileNode touches these.
	benchedAt time.Time
	// lagging is a reading of a Lease that the API server has been found to be ahead of.
	lagging *snapshot.Lease
	// checkedUntil is the time up to which expiries have been dealt with.
	checkedUntil time.Time
}

// hungKubeVip is cleared of suspicion by a restart or a renewal, but not by its node's heartbeat.
type hungKubeVip struct {
	incarnation string
	lastRenewal time.Time
}

// watchedLease is a managed Lease that a node holds.
type watchedLease struct {
	timings   kubevip.Timings
	successor string
}

func (b *Balancer) watchOf(node string) *nodeWatch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.watches[node] == nil {
		b.watches[node] = &nodeWatch{leases: map[snapshot.Key]watchedLease{}}
	}
	return b.watches[node]
}

// updateWatch tells ReconcileNode whose renewals of this Lease to listen for.
func (t *turn) updateWatch() {
	var holder string
	if t.Group != nil && t.Lease != nil && t.Lease.Phase == snapshot.Held {
		holder = t.Lease.Node(t.Topology)
	}
	if before := t.memory.watchedNode; before != "" && before != holder {
		t.changeWatch(before, func(w *nodeWatch) (wake bool) {
			delete(w.leases, t.Key)
			return len(w.leases) == 0
		})
	}
	if t.memory.watchedNode = holder; holder == "" {
		return
	}
	watched := watchedLease{timings: t.timings(holder), successor: t.decision().TargetWithout(holder)}
	t.changeWatch(holder, func(w *nodeWatch) (wake bool) {
		w.leases[t.Key] = watched
		return len(w.leases) == 1
	})
	if loser := t.Topology.NodeOf(t.Lease.ExpiredUnder); loser != "" && !t.memory.suspectedFor.Equal(t.Lease.HeldSince) {
		t.memory.suspectedFor = t.Lease.HeldSince
		t.changeWatch(loser, func(w *nodeWatch) (wake bool) {
			// In an API outage Leases expire under healthy nodes too.
			w.lostLease = t.leading.Load() && t.now.Sub(t.lastDoubt) > watched.timings.Duration
			return true
		})
	}
}

func (b *Balancer) changeWatch(node string, change func(*nodeWatch) (wake bool)) {
	w := b.watchOf(node)
	b.mu.Lock()
	wake := change(w)
	b.mu.Unlock()
	if wake {
		b.WakeNode(node)
	}
}
