package balancer

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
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

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// Enough to keep the API server busy when a node's VIPs all move at once.
	workers = 16
	// A failed move is tried again soon, however often it has failed.
	firstRetry, slowestRetry = 50 * time.Millisecond, 2 * time.Second
)

// Setup adds a Balancer to a manager. It starts once synced reports true.
func Setup(mgr manager.Manager, cluster *snapshot.Cluster, synced func() bool, options Options) (*Balancer, error) {
	// The manager's own rate limit then holds back only Events, so that they cannot crowd out moves.
	config := rest.CopyConfig(mgr.GetConfig())
	config.QPS = -1
	unlimited, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	leases, nodes := newQueue[snapshot.Key]("leases"), newQueue[string]("nodes")
	b := New(Dependencies{
		Clock:     clock.RealClock{},
		Cluster:   cluster,
		API:       kubeAPI{unlimited},
		Prober:    tcpProber{},
		Events:    mgr.GetEventRecorder("kube-vip-balancer"),
		WakeLease: leases.Add,
		WakeNode:  nodes.Add,
	}, options)
	if err := metrics.Registry.Register(b); err != nil {
		return nil, fmt.Errorf("registering metrics: %w", err)
	}
	if err := addController(mgr, "leases", leases, b.ReconcileLease); err != nil {
		return nil, err
	}
	if err := addController(mgr, "nodes", nodes, b.ReconcileNode); err != nil {
		return nil, err
	}
	return b, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if !toolscache.WaitForCacheSync(ctx.Done(), synced) {
			return nil
		}
		cluster.OnChange(leases.Add)
		if options.LeaderElect {
			return b.campaign(ctx, config)
		}
		b.Lead()
		return nil
	}))
}

func newQueue[T comparable](name string) workqueue.TypedRateLimitingInterface[T] {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[T](firstRetry, slowestRetry)
	return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[T]{Name: name})
}

func addController[T comparable](mgr manager.Manager, name string, queue workqueue.TypedRateLimitingInterface[T],
	step func(context.Context, T) (time.Duration, error),
) error {
	logger := mgr.GetLogger().WithName(name)
	c, err := controller.NewTyped(name, mgr, controller.TypedOptions[T]{
		MaxConcurrentReconciles: workers,
		LogConstructor:          func(*T) logr.Logger { return logger },
		NewQueue:                func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] { return queue },
		Reconciler: reconcile.TypedFunc[T](func(ctx context.Context, key T) (reconcile.Result, error) {
			wait, err := step(ctx, key)
			if err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: wait}, nil
		}),
	})
	if err != nil {
		return fmt.Errorf("creating the %s controller: %w", name, err)
	}
	// The Balancer fills the queue itself, but a controller does not start without a source.
	return c.Watch(source.TypedFunc[T](func(context.Context, workqueue.TypedRateLimitingInterface[T]) error { return nil }))
}
