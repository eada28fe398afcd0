package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	confirmTimeout = 5 * time.Second
	confirmRetry   = 2 * time.Second
)

// VIPs follows the Services and the holders of their VIPs.
type VIPs struct {
	// cluster is given no endpoints: they bear on where a VIP should be, and not on where it is.
	cluster *snapshot.Cluster
	live    coordinationclient.LeasesGetter
	changed func(service Key)
	// Both queues hold Leases. They are apart so that a slow request cannot hold up news of a move.
	changes   workqueue.TypedInterface[Key]
	deadlines workqueue.TypedDelayingInterface[Key]

	mu       sync.Mutex
	services map[Key]*corev1.Service
	byLease  map[Key]sets.Set[Key]
	// expired has the Since of each Lease's reading that is known to have run out.
	expired map[Key]time.Time
}

func watchVIPs(ctx context.Context, o *Observer, namespace string, changed func(Key)) (*VIPs, error) {
	// One worker makes one request at a time, which is limit enough.
	config := rest.CopyConfig(o.manager.GetConfig())
	config.QPS = -1
	live, err := coordinationclient.NewForConfigAndClient(config, o.manager.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	v := &VIPs{
		cluster: snapshot.New(clock.RealClock{}, namespace), live: live, changed: changed,
		changes: workqueue.NewTyped[Key](), deadlines: workqueue.NewTypedDelayingQueue[Key](),
		services: map[Key]*corev1.Service{}, byLease: map[Key]sets.Set[Key]{}, expired: map[Key]time.Time{},
	}
	return v, errors.Join(
		o.Watch(ctx, &corev1.Node{}, v.cluster.Update),
		o.Watch(ctx, &corev1.Pod{}, v.cluster.Update),
		o.Watch(ctx, &coordinationv1.Lease{}, v.cluster.Update),
		o.Watch(ctx, &corev1.Service{}, v.feedService),
		o.whenLeading(func(ctx context.Context) {
			v.cluster.OnChange(v.changes.Add)
			work(ctx, v.changes, v.announce)
		}),
		o.whenLeading(func(ctx context.Context) {
			work(ctx, v.deadlines, func(lease Key) { v.checkDeadline(ctx, lease) })
		}),
	)
}

// Services returns the keys of all Services.
func (v *VIPs) Services() []Key {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Keys(v.services))
}

// Service returns a Service of any type and who holds its VIP, or nil if it is gone or going.
func (v *VIPs) Service(key Key) (*corev1.Service, Holding) {
	v.mu.Lock()
	defer v.mu.Unlock()
	service := v.services[key]
	if service == nil {
		return nil, Holding{}
	}
	view := v.cluster.View(kubevip.LeaseOf(service))
	return service, readHolding(service, view, v.hasExpired(view))
}

func (v *VIPs) hasExpired(view snapshot.View) bool {
	return view.Lease != nil && v.expired[view.Key].Equal(view.Lease.Since)
}

func (v *VIPs) feedService(object client.Object, exists bool) {
	key, service := client.ObjectKeyFromObject(object), object.(*corev1.Service)
	defer v.changed(key)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.cluster.Update(service, exists)
	if known := v.services[key]; known != nil {
		delete(v.services, key)
		if lease := kubevip.LeaseOf(known); v.byLease[lease].Delete(key).Len() == 0 {
			delete(v.byLease, lease)
		}
	}
	if !exists || service.DeletionTimestamp != nil {
		return
	}
	v.services[key] = service
	if lease := kubevip.LeaseOf(service); service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		if v.byLease[lease] == nil {
			v.byLease[lease] = sets.New[Key]()
		}
		v.byLease[lease].Insert(key)
	}
}

func (v *VIPs) announce(lease Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	view := v.cluster.View(lease)
	if !view.Named || !v.hasExpired(view) {
		delete(v.expired, lease)
	}
	// A plain renewal is news only of a Lease that was taken for dead, or might have been.
	if view.Named && view.Lease != nil && (v.hasExpired(view) || looksStale(view)) {
		v.cluster.AwaitRenewal(lease, view.Lease)
	}
	for service := range v.byLease[lease] {
		v.changed(service)
	}
	v.deadlines.Add(lease)
}

// checkDeadline looks at a Lease once in each of its durations, however often it is renewed.
func (v *VIPs) checkDeadline(ctx context.Context, lease Key) {
	v.mu.Lock()
	view := v.cluster.View(lease)
	settled := !view.Named || view.Lease == nil || view.Lease.Phase == snapshot.Released || v.hasExpired(view)
	v.mu.Unlock()
	if settled {
		return
	}
	if left := duration(view) - time.Since(view.Lease.Since); left > 0 {
		v.deadlines.AddAfter(lease, left)
		return
	}
	// It may be this process that is cut off, and then every Lease looks stale.
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	live, err := v.live.Leases(lease.Namespace).Get(ctx, lease.Name, metav1.GetOptions{})
	if err != nil || live.ResourceVersion != view.Lease.Object.ResourceVersion {
		v.deadlines.AddAfter(lease, confirmRetry)
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.expired[lease] = view.Lease.Since
	v.changes.Add(lease)
}

func work(ctx context.Context, queue workqueue.TypedInterface[Key], step func(Key)) {
	context.AfterFunc(ctx, queue.ShutDown)
	for {
		key, stopped := queue.Get()
		if stopped {
			return
		}
		step(key)
		queue.Done(key)
	}
}
