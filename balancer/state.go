package balancer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	republishPause = 10 * time.Second
	// accountRecheck is how soon rights that are granted after the pod is made come to count.
	accountRecheck = time.Minute
)

// ownState is the State that this replica is the author of.
type ownState struct {
	// current is nil on a standby. It is replaced under mu, and never changed.
	current  atomic.Pointer[record.State]
	mu       sync.Mutex
	accounts sets.Set[string]

	// Only publishState touches these.
	published   string
	publishedAt time.Time
}

func (b *Balancer) leading() bool { return b.state.current.Load() != nil }

// Lead makes this the active balancer. It takes over the silent nodes that the last one published.
func (b *Balancer) Lead() {
	silent := map[string]record.Silence{}
	for node, silence := range b.Snapshot.PublishedState().Silent {
		// It may be back by now, so only a probe of our own may take a Lease from it early.
		silent[node] = record.Silence{Heartbeat: silence.Heartbeat}
	}
	b.state.mu.Lock()
	b.state.current.Store(&record.State{
		Settings: b.options.Settings, Silent: silent, KubeVipAccounts: sets.List(b.state.accounts),
		LostAgents: b.Snapshot.PublishedState().LostAgents, FailedChecks: b.Snapshot.PublishedState().FailedChecks,
	})
	b.state.mu.Unlock()
	b.Snapshot.Replay()
	b.Liveness.WakeAll()
}

// StandBy stops all writes.
func (b *Balancer) StandBy() {
	defer b.Liveness.DropMarks()
	b.state.mu.Lock()
	defer b.state.mu.Unlock()
	b.state.current.Store(nil)
	b.metrics.gaps.Reset() // only the leader learns when a Service goes
}

// changeState has every Lease looked at again, if this replica leads and change says that it changed the State.
func (b *Balancer) changeState(change func(*record.State) bool) {
	b.state.mu.Lock()
	defer b.state.mu.Unlock()
	current := b.state.current.Load()
	if next := ptr.Deref(current, record.State{}); change(&next) && current != nil {
		b.state.current.Store(&next)
		for _, key := range append(b.Snapshot.LeaseKeys(), b.Snapshot.StateKey()) {
			b.WakeLease(key)
		}
	}
}

func (b *Balancer) setSilence(node string, silence *record.Silence) {
	b.changeState(func(state *record.State) bool {
		before := state.Silent
		if known, silent := before[node]; silence == nil && !silent || silence != nil && silent &&
			known.Unreachable == silence.Unreachable && known.Heartbeat.Equal(&silence.Heartbeat) {
			return false
		}
		state.Silent = map[string]record.Silence{}
		maps.Copy(state.Silent, before)
		delete(state.Silent, node)
		if silence != nil {
			state.Silent[node] = *silence
		}
		return true
	})
}

func (b *Balancer) setAgentLost(node string, lost bool) {
	b.changeState(func(state *record.State) bool {
		i, known := slices.BinarySearch(state.LostAgents, node)
		switch {
		case lost && !known:
			state.LostAgents = slices.Insert(slices.Clone(state.LostAgents), i, node)
		case known && !lost:
			state.LostAgents = slices.Delete(slices.Clone(state.LostAgents), i, i+1)
		}
		return lost != known
	})
}

// ReconcileAccount finds out whether the pods of an account count as kube-vip. It returns when to call it again.
func (b *Balancer) ReconcileAccount(ctx context.Context, account string) (lookAgain time.Time, err error) {
	trusted := false
	if b.Snapshot.HasAccount(account) {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		trusted, err = b.API.MayServeServices(ctx, account)
		if err != nil {
			return time.Time{}, fmt.Errorf("reviewing the rights of %s: %w", account, err)
		}
		if !trusted {
			lookAgain = b.Clock.Now().Add(accountRecheck)
		}
	}
	b.changeState(func(state *record.State) bool {
		b.state.accounts = b.state.accounts.Clone().Delete(account)
		if trusted {
			b.state.accounts.Insert(account)
		}
		before := state.KubeVipAccounts
		state.KubeVipAccounts = sets.List(b.state.accounts)
		return !slices.Equal(before, state.KubeVipAccounts)
	})
	return lookAgain, nil
}

// speaksForCluster is false for a balancer that skips the election beside one that has won it, as a trial run may.
func (b *Balancer) speaksForCluster() bool {
	lease := b.Snapshot.LeaderLease()
	anotherLeads := lease != nil && lease.Phase == snapshot.Held && b.Clock.Since(lease.Since) < republishPause
	return b.leading() && (b.options.LeaderElect || !anotherLeads)
}

// publishState brings the state Lease up to date. A dry run writes it too: that is how the gate learns to stay open.
func (b *Balancer) publishState(ctx context.Context) (time.Time, error) {
	key, own := b.Snapshot.StateKey(), b.state.current.Load()
	before := &coordinationv1.Lease{}
	if stored := b.Snapshot.Lease(key); stored != nil {
		before = stored.Object
	}
	published := record.ReadState(before)
	if own == nil || own.Encode() == published.Encode() && !published.Version.IsLater() {
		return time.Time{}, nil
	}
	if published.Version.IsLater() {
		log.FromContext(ctx).Info("A later release wrote this Lease, so it is left alone until you delete it", "lease", key)
		return time.Time{}, nil
	}
	// Two balancers that skip the election must not take turns without pause.
	state := own.Encode()
	if !b.speaksForCluster() || state == b.state.published && b.Clock.Since(b.state.publishedAt) < republishPause {
		return b.Clock.Now().Add(republishPause), nil
	}
	err := b.storeLease(ctx, key, before, func(lease *coordinationv1.Lease) {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, record.StateKey, state)
	})
	// The write that came first is announced in its turn.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return time.Time{}, fmt.Errorf("writing Lease %s: %w", key, err)
	}
	if err == nil {
		b.state.published, b.state.publishedAt = state, b.Clock.Now()
	}
	return time.Time{}, nil
}
