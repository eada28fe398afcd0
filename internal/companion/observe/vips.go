package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

const confirmTimeout, confirmRetry = 5 * time.Second, 2 * time.Second

// VIPs follows the Services and the holders of their VIPs.
type VIPs struct {
	snapshot *snapshot.Snapshot
	live     coordinationclient.LeasesGetter
	changed  func(service Key)
	// deadlines holds Leases, each until it would run out.
	deadlines workqueue.TypedDelayingInterface[Key]
	// expired has the reading of each Lease that the API server has confirmed to have run out.
	expired   sync.Map
	heartbeat heartbeat
}

func watchVIPs(ctx context.Context, o *Observer, namespace string, changed func(Key)) (*VIPs, error) {
	// Two goroutines make one request at a time, which is limit enough.
	config := rest.CopyConfig(o.manager.GetConfig())
	config.QPS = -1
	live, clientErr := coordinationclient.NewForConfigAndClient(config, o.manager.GetHTTPClient())
	kinds, kindsErr := snapshot.Listable(ctx, config, "", snapshot.OwnKinds()...)
	if err := errors.Join(clientErr, kindsErr); err != nil {
		return nil, fmt.Errorf("following the VIPs: %w", err)
	}
	v := &VIPs{
		snapshot: snapshot.New(clock.RealClock{}, namespace, nil), live: live, changed: changed,
		deadlines: workqueue.NewTypedDelayingQueue[Key](),
	}
	isService := func(kind client.Object) bool { return watch.As[corev1.Service](kind) != nil }
	otherKinds := slices.DeleteFunc(append(kinds, snapshot.HolderKinds()...), isService)
	return v, errors.Join(
		v.snapshot.Watch(ctx, &o.watches, otherKinds...),
		o.watches.Add(ctx, &corev1.Service{}, v.connectServices),
		o.whenSynced(v.run),
	)
}

// connectServices reports a change only after the snapshot has taken it in. The snapshot keeps its own copy of the
// Services, so with a second handler a sync could read the Service as it was before, and never look again.
func (v *VIPs) connectServices(indexer toolscache.Indexer) (watch.Handler, error) {
	takeIn, err := v.snapshot.Connect(&corev1.Service{}, indexer)
	return func(before, after client.Object) {
		takeIn(before, after)
		v.changed(client.ObjectKeyFromObject(cmp.Or(after, before)))
	}, err
}

// Services returns the keys of all Services.
func (v *VIPs) Services() []Key { return v.snapshot.ServiceKeys() }

// Service returns a Service of any type and who holds its VIP, or nil if it is gone or going.
func (v *VIPs) Service(key Key) (*corev1.Service, Holding) {
	service := v.snapshot.Service(key)
	if service == nil || service.DeletionTimestamp != nil {
		return nil, Holding{}
	}
	view := v.snapshot.View(service.Lease)
	if v.inDoubt(view) {
		return service.Service, readHolding(service, view, assignment.Location{Unsure: true})
	}
	// It may be this process that is cut off, and then every Lease looks stale. So until that is ruled out, the
	// Lease's silence has not begun.
	now := time.Now()
	listeningSince := now
	if confirmed, _ := v.expired.Load(view.Key); confirmed == view.Lease {
		listeningSince = time.Time{}
	}
	return service.Service, readHolding(service, view, assignment.Locate(view, now, listeningSince))
}

func (v *VIPs) announce(lease Key) {
	for _, service := range v.snapshot.Users(lease) {
		v.changed(service.Key)
	}
	v.deadlines.Add(lease)
}

// run follows the Leases on a standby too, which is then ready to lead at once.
func (v *VIPs) run(ctx context.Context) error {
	context.AfterFunc(ctx, v.deadlines.ShutDown)
	v.snapshot.Listen(snapshot.Listener{Lease: v.announce})
	go wait.UntilWithContext(ctx, v.checkHeartbeat, heartbeatPoll)
	for lease, stopped := v.deadlines.Get(); !stopped; lease, stopped = v.deadlines.Get() {
		if err := v.checkDeadline(ctx, lease); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot tell whether a Lease has run out", "lease", lease.String())
		}
		v.deadlines.Done(lease)
	}
	return nil
}

// checkDeadline looks at a Lease once in each of its durations, however often it is renewed.
func (v *VIPs) checkDeadline(ctx context.Context, key Key) error {
	view := v.snapshot.View(key)
	if confirmed, _ := v.expired.Load(key); confirmed == view.Lease && view.Named {
		return nil
	}
	location := assignment.Locate(view, time.Now(), time.Time{})
	if !view.Named || !location.Expired {
		v.expired.Delete(key)
		if view.Named && !location.ExpiresAt.IsZero() {
			v.deadlines.AddAfter(key, time.Until(location.ExpiresAt))
		}
		return nil
	}
	if current, err := v.isCurrent(ctx, view.Lease); !current {
		v.deadlines.AddAfter(key, confirmRetry)
		return client.IgnoreNotFound(err)
	}
	v.expired.Store(key, view.Lease)
	v.announce(key)
	return nil
}

// isCurrent asks the API server whether a reading of a Lease is its latest.
func (v *VIPs) isCurrent(ctx context.Context, lease *snapshot.Lease) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	live, err := v.live.Leases(lease.Object.Namespace).Get(ctx, lease.Object.Name, metav1.GetOptions{})
	return err == nil && live.ResourceVersion == lease.Object.ResourceVersion, err
}
