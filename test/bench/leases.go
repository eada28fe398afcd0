package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const renewalsPerSecond = 50

// leases watches the Services' Leases, and renews them in turn for whoever holds them, as kube-vip would.
type leases struct {
	count  int
	rounds atomic.Int64

	mu   sync.Mutex
	seen map[string]sighting
}

type sighting struct {
	lease *coordinationv1.Lease
	// heldSince is when the watch first showed the present holder.
	heldSince time.Time
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func isRecorded(lease *coordinationv1.Lease) bool {
	return lease.Annotations[bed.RecordAnnotation] != ""
}

// isPickedUp reports whether a renewal has followed the balancer's last write of the holder.
func isPickedUp(lease *coordinationv1.Lease) bool {
	record, err := bed.RecordOf(lease)
	return err == nil && !record.Move.Stamp.Equal(lease.Spec.RenewTime.Time)
}

func watchLeases(
	ctx context.Context, clientset *kubernetes.Clientset, namespace string, count int, round time.Duration,
) (*leases, error) {
	l := &leases{count: count, seen: map[string]sighting{}}
	factory := informers.NewSharedInformerFactoryWithOptions(clientset, 0, informers.WithNamespace(namespace))
	informer := factory.Coordination().V1().Leases().Informer()
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { l.note(object.(*coordinationv1.Lease)) },
		UpdateFunc: func(_, object any) { l.note(object.(*coordinationv1.Lease)) },
	})
	if err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		return nil, ctx.Err()
	}
	go l.renew(ctx, clientset, round/time.Duration(count))
	return l, nil
}

func (l *leases) note(lease *coordinationv1.Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.seen[lease.Name]
	if seen.lease == nil || holderOf(seen.lease) != holderOf(lease) {
		seen.heldSince = time.Now()
	}
	seen.lease = lease
	l.seen[lease.Name] = seen
}

func (l *leases) get(i int) sighting {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen[leaseName(i)]
}

func (l *leases) renew(ctx context.Context, clientset *kubernetes.Clientset, spacing time.Duration) {
	started := time.Now()
	// Without a limit, renewals would pile up on an API server that has fallen behind.
	var underWay errgroup.Group
	underWay.SetLimit(parallelism)
	for turn := 0; bed.Sleep(ctx, time.Until(started.Add(time.Duration(turn)*spacing))) == nil; turn++ {
		l.rounds.Store(int64(turn / l.count))
		underWay.TryGo(func() error {
			// A conflict means that the balancer wrote first, and the watch is about to show it.
			return bed.Until(ctx, time.Second, func() error {
				lease := l.get(turn % l.count).lease.DeepCopy()
				lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
				_, err := clientset.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
				return err
			})
		})
	}
}

// awaitHolder returns when the watch first showed node as the holder of a Lease.
func (l *leases) awaitHolder(ctx context.Context, i int, node string) (since time.Time, err error) {
	err = bed.Until(ctx, patience, func() error {
		seen := l.get(i)
		since = seen.heldSince
		if holderOf(seen.lease) != node {
			return fmt.Errorf("%s is held by %q, not %s", leaseName(i), holderOf(seen.lease), node)
		}
		return nil
	})
	return since, err
}

func (l *leases) await(ctx context.Context, i int, what string, holds func(*coordinationv1.Lease) bool) error {
	return bed.Until(ctx, patience, func() error {
		if !holds(l.get(i).lease) {
			return fmt.Errorf("%s is not %s", leaseName(i), what)
		}
		return nil
	})
}

func (l *leases) awaitAll(ctx context.Context, what string, holds func(*coordinationv1.Lease) bool) error {
	for i := range l.count {
		if err := l.await(ctx, i, what, holds); err != nil {
			return err
		}
	}
	return nil
}

// heldBy counts a node's Leases, and returns when it got the last of them.
func (l *leases) heldBy(node string) (count int, last time.Time) {
	for i := range l.count {
		if seen := l.get(i); holderOf(seen.lease) == node {
			count++
			if seen.heldSince.After(last) {
				last = seen.heldSince
			}
		}
	}
	return count, last
}
