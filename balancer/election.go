package balancer

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// The node that dies may be the one that the active balancer runs on, so the standby must take over well within
// kube-vip's own expiry. Such short timings are safe here: a lost election only pauses this replica, and two
// leaders cannot undo each other's writes, since each write has a precondition.
const (
	leaderDuration      = 3 * time.Second
	leaderRenewDeadline = 2 * time.Second
	leaderRetryPeriod   = 750 * time.Millisecond
)

// campaign leads whenever it can until ctx ends. The manager's own election would end the process at the first
// API stall, and with it every clock that the Balancer keeps.
func (b *Balancer) campaign(ctx context.Context, leases coordinationv1.LeasesGetter) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("naming this replica: %w", err)
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: b.options.Namespace, Name: record.LeaderLease},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}
	// OnStartedLeading runs in a goroutine of its own, and may come after the term has ended.
	var order sync.Mutex
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          watchedLock{lock, b},
		LeaseDuration: leaderDuration, RenewDeadline: leaderRenewDeadline, RetryPeriod: leaderRetryPeriod,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) {
				order.Lock()
				defer order.Unlock()
				if term.Err() == nil {
					b.Lead()
				}
			},
			OnStoppedLeading: func() {
				order.Lock()
				defer order.Unlock()
				b.StandBy()
			},
		},
	})
	if err != nil {
		return fmt.Errorf("creating the leader election: %w", err)
	}
	for ctx.Err() == nil {
		elector.Run(ctx)
	}
	return nil
}

// watchedLock turns the election's steady requests into a test of the API server, on the standby too.
type watchedLock struct {
	resourcelock.Interface
	balancer *Balancer
}

func (l watchedLock) Get(ctx context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	err = l.balancer.request(ctx, stall, func(ctx context.Context) error {
		record, raw, err = l.Interface.Get(ctx)
		return err
	})
	return record, raw, err
}

func (l watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.balancer.request(ctx, stall, func(ctx context.Context) error { return l.Interface.Update(ctx, record) })
}
