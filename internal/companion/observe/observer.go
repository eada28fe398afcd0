// Package observe is what the syncs share: a read-only view of the cluster and of who holds each VIP, and a loop
// that keeps an outside system in step with it.
package observe

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// Key names an object.
type Key = types.NamespacedName

// CacheOptions returns the options for an Observer's cache. It keeps what the balancer would, but for pods that
// are not scheduled yet, and restore copies whatever else the sync reads from the whole object to the trimmed one.
func CacheOptions(namespace string, restore func(trimmed, whole any)) cache.Options {
	options := snapshot.CacheOptions(namespace)
	for kind := range options.ByObject {
		if _, isPod := kind.(*corev1.Pod); isPod {
			delete(options.ByObject, kind)
		}
	}
	options.NewInformer = watch.NewInformer // this transform needs each object whole
	options.DefaultTransform = func(whole any) (any, error) {
		var trimmed any
		switch pod, isPod := whole.(*corev1.Pod); {
		case !isPod:
			trimmed = snapshot.Trim(whole, namespace)
		case kubevip.IsPod(pod):
			pod.ManagedFields = nil
			return pod, nil
		default:
			trimmed = &corev1.Pod{ObjectMeta: snapshot.PodMeta(pod)}
		}
		if service, isService := trimmed.(*snapshot.Service); isService {
			restore(service.Service, whole)
		} else {
			restore(trimmed, whole)
		}
		return trimmed, nil
	}
	return options
}

// Observer watches a cluster for a sync.
type Observer struct {
	// ClusterID is the UID of the namespace kube-system, which no other cluster shares.
	ClusterID string
	VIPs      *VIPs

	manager manager.Manager
	replica Replica
	watches watch.Watches
}

// New sets an Observer up on a manager that has CacheOptions. serviceChanged is called, and must not block,
// whenever VIPs.Service may have a new answer.
func New(ctx context.Context, mgr manager.Manager, replica Replica, serviceChanged func(Key)) (*Observer, error) {
	system := &corev1.Namespace{}
	if err := mgr.GetAPIReader().Get(ctx, Key{Name: metav1.NamespaceSystem}, system); err != nil {
		return nil, fmt.Errorf("identifying the cluster: %w", err)
	}
	o := &Observer{
		ClusterID: string(system.UID), manager: mgr, replica: replica, watches: watch.Watches{Informers: mgr.GetCache()},
	}
	var err error
	o.VIPs, err = watchVIPs(ctx, o, replica.Namespace, serviceChanged)
	if err != nil {
		return nil, err
	}
	return o, mgr.AddReadyzCheck("caches", o.watches.Check)
}

// Index is the name of the index that Watch adds.
const Index = "sync"

// Watch follows a kind, on a standby too. index may be nil. changed gets nil for an object that is new, or gone.
func Watch[T any](ctx context.Context, o *Observer, kind *T, index func(*T) string, changed func(before, after *T),
) (store watch.Store[T], err error) {
	err = o.watches.Add(ctx, any(kind).(client.Object), func(indexer toolscache.Indexer) (watch.Handler, error) {
		indexes := toolscache.Indexers{}
		store.Indexer = indexer
		if index != nil {
			indexes[Index] = watch.Index(func(object *T) []string { return []string{index(object)} })
		}
		return watch.Typed(changed), indexer.AddIndexers(indexes)
	})
	return store, err
}

// whenSynced runs a job once this replica knows the whole cluster. Until then, whatever it has yet to hear of would
// look deleted.
func (o *Observer) whenSynced(job func(context.Context) error) error {
	return o.manager.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if toolscache.WaitForCacheSync(ctx.Done(), o.watches.Synced) {
			return job(ctx)
		}
		return nil
	}))
}
