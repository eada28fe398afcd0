package balancer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/liveness"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

const (
	// Enough to keep the API server busy when a node's VIPs all move at once, and few enough to leave it to them.
	moveWorkers, recordWorkers = 16, 2
	recordPause                = 100 * time.Millisecond
	// statusDelay gathers the changes to many Services into one count of a policy's.
	statusDelay = 500 * time.Millisecond
	// A failed move is tried again soon, however often it has failed.
	firstRetry, slowestRetry = 50 * time.Millisecond, 2 * time.Second
)

// Setup adds a Balancer to a manager. It starts once the watches have synced.
func Setup(ctx context.Context, mgr manager.Manager, watches *watch.Watches, options Options) (*Balancer, error) {
	// The manager's own rate limit then holds back only Events, so that they cannot crowd out moves.
	config := rest.CopyConfig(mgr.GetConfig())
	config.QPS = -1
	api, apiErr := client.New(config, client.Options{Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	elections, electionsErr := coordinationv1.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err := errors.Join(apiErr, electionsErr); err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	leases := newQueue("leases", &fairQueue{byNamespace: map[string][]snapshot.Key{}})
	nodes, accounts := newQueue[string]("nodes", nil), newQueue[string]("accounts", nil)
	assignments, policies := newQueue[string]("assignments", nil), newQueue[string]("policies", nil)
	b := New(Dependencies{
		Clock: clock.RealClock{}, API: kubeAPI{api}, Prober: liveness.ProbeTCP, Handshaker: liveness.ProbeTLS,
		Events:    mgr.GetEventRecorder("kube-vip-balancer"),
		WakeLease: leases.Add, WakeNode: nodes.Add, WakeAssignment: assignments.Add, WakeAccount: accounts.Add,
		WakePolicy: func(name string) { policies.AddAfter(name, statusDelay) },
	}, options)
	kinds := append(snapshot.Kinds(), snapshot.OwnKinds()...)
	// A dry run may be a trial in a cluster that lacks the CRDs. It goes by the Leases, as nothing keeps the assignments.
	if options.DryRun {
		listable, err := snapshot.Listable(ctx, config, "", &v1alpha1.VIPPolicy{}, &corev1.Namespace{})
		if err != nil {
			return nil, fmt.Errorf("looking for VIPPolicies: %w", err)
		}
		kinds = append(snapshot.Kinds(), listable...)
	}
	// When a node's VIPs all move, the API server's time is better spent on them than on the records.
	afterMoves := func(ctx context.Context, name string) (time.Time, error) {
		if leases.Len() > moveWorkers {
			time.Sleep(recordPause)
		}
		return b.ReconcileAssignment(ctx, name)
	}
	return b, errors.Join(
		b.Snapshot.Watch(ctx, watches, kinds...),
		metrics.Registry.Register(b),
		addController(mgr, "leases", moveWorkers, leases, b.ReconcileLease),
		addController(mgr, "nodes", moveWorkers, nodes, b.ReconcileNode),
		addController(mgr, "assignments", recordWorkers, assignments, afterMoves),
		addController(mgr, "accounts", recordWorkers, accounts, b.ReconcileAccount),
		addController(mgr, "policies", 1, policies, b.ReconcilePolicy),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return b.run(ctx, watches, elections) })),
	)
}

func (b *Balancer) run(ctx context.Context, watches *watch.Watches, elections coordinationv1.LeasesGetter) error {
	if !toolscache.WaitForCacheSync(ctx.Done(), watches.Synced) {
		return nil
	}
	// The first step must know kube-vip's pods. A review that fails is made again, and logged, by the controller.
	reviewing, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for _, account := range append(b.Snapshot.PublishedState().KubeVipAccounts, b.Snapshot.Accounts()...) {
		_, _ = b.ReconcileAccount(reviewing, account)
	}
	b.Start()
	if b.options.LeaderElect {
		return b.campaign(ctx, elections)
	}
	b.Lead()
	return nil
}

// newQueue serves first come first if order is nil.
func newQueue[T comparable](name string, order workqueue.Queue[T]) workqueue.TypedRateLimitingInterface[T] {
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[T]{Name: name, Queue: order})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[T]{Name: name, Queue: queue})
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[T](firstRetry, slowestRetry),
		workqueue.TypedRateLimitingQueueConfig[T]{DelayingQueue: delaying})
}

func addController[T comparable](mgr manager.Manager, name string, workers int,
	queue workqueue.TypedRateLimitingInterface[T], step func(context.Context, T) (time.Time, error),
) error {
	logger := mgr.GetLogger().WithName(name)
	c, err := controller.NewTyped(name, mgr, controller.TypedOptions[T]{
		MaxConcurrentReconciles: workers,
		LogConstructor:          func(*T) logr.Logger { return logger },
		NewQueue: func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] {
			return queue
		},
		Reconciler: reconcile.TypedFunc[T](func(ctx context.Context, key T) (reconcile.Result, error) {
			at, err := step(ctx, key)
			if err != nil || at.IsZero() {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: max(time.Until(at), time.Millisecond)}, nil
		}),
	})
	if err != nil {
		return fmt.Errorf("creating the %s controller: %w", name, err)
	}
	// The Balancer fills the queue itself, but a controller does not start without a source.
	idle := func(context.Context, workqueue.TypedRateLimitingInterface[T]) error { return nil }
	return c.Watch(source.TypedFunc[T](idle))
}
