package balancer

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const republishPause = 10 * time.Second

// publishState brings the state Lease up to date. A dry run writes it too, since that is how the gate learns to stay open.
func (b *Balancer) publishState(ctx context.Context) (time.Duration, error) {
	if err := b.reviewAccounts(ctx); err != nil {
		return 0, err
	}
	key := b.Cluster.StateKey()
	stored := b.Cluster.Lease(key)
	before := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if stored != nil {
		before = stored.Object
	}
	state := b.Cluster.Topology().State.Encode()
	if !b.leading.Load() || state == record.ReadState(before).Encode() {
		return 0, nil
	}
	// A balancer that skips the election, such as a trial run beside a live install, must not speak for the cluster,
	// and two of them must not take turns without pause.
	if !b.options.LeaderElect && b.anotherLeads() || state == b.published && b.Clock.Since(b.publishedAt) < republishPause {
		return republishPause, nil
	}
	after := before.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, record.StateKey, state)
	err := b.request(ctx, writeTimeout, func(ctx context.Context) error {
		if stored == nil {
			return b.API.CreateLease(ctx, after)
		}
		return b.API.PatchLease(ctx, before, after)
	})
	// The write that came first is announced in its turn.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return 0, fmt.Errorf("writing Lease %s: %w", key, err)
	}
	if err == nil {
		b.published, b.publishedAt = state, b.Clock.Now()
	}
	return 0, nil
}

func (b *Balancer) anotherLeads() bool {
	lease := b.Cluster.LeaderLease()
	return lease != nil && lease.Phase == snapshot.Held && b.Clock.Since(lease.Since) < republishPause
}

func (b *Balancer) reviewAccounts(ctx context.Context) error {
	if !b.leading.Load() {
		return nil
	}
	var trusted []string
	for _, account := range b.Cluster.Accounts() {
		allowed, err := b.API.MayServeServices(ctx, account)
		if err != nil {
			return fmt.Errorf("reviewing the rights of %s: %w", account, err)
		}
		if allowed {
			trusted = append(trusted, account)
		}
	}
	b.Cluster.SetKubeVipAccounts(trusted)
	return nil
}
