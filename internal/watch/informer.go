package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const reconnectInterval = 400 * time.Millisecond

// NewInformer returns an informer that reconnects as soon as the API server is back. client-go's own back-off grows
// to a minute for each kind, and caches of different ages would move VIPs for no cause.
func NewInformer(
	source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(reconnecting(source), kind, resync, indexers)
}

func reconnecting(source toolscache.ListerWatcher) *toolscache.ListWatch {
	r := &reconnector{from: toolscache.ToListerWatcherWithContext(source)}
	return &toolscache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}
}

// reconnector reads afresh from the latest revision, which after a restore of etcd is older than the cache's.
type reconnector struct {
	from      toolscache.ListerWatcherWithContext
	hasWorked atomic.Bool
}

func (r *reconnector) list(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
	options.ResourceVersion, options.ResourceVersionMatch = "", ""
	_, err = r.persist(ctx, func() (err error) {
		list, err = r.from.ListWithContext(ctx, options)
		return err
	})
	return list, err
}

func (r *reconnector) watch(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
	if options.SendInitialEvents != nil {
		options.ResourceVersion = ""
	}
	took, err := r.persist(ctx, func() (err error) {
		watcher, err = r.from.WatchWithContext(ctx, options)
		return err
	})
	// client-go repeats a request that times out by itself, so only the time taken shows every outage.
	if err != nil || took < reconnectInterval || options.ResourceVersion == "" {
		return watcher, err
	}
	// A watch from a revision that etcd has lost opens all the same, and shows nothing.
	if err = r.checkRevision(ctx, options.ResourceVersion); err != nil {
		watcher.Stop()
		return nil, err
	}
	return watcher, nil
}

func (r *reconnector) checkRevision(ctx context.Context, cached string) error {
	list, err := r.list(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	latest, _ := meta.NewAccessor().ResourceVersion(list)
	if order, _ := resourceversion.CompareResourceVersion(latest, cached); order < 0 {
		return apierrors.NewResourceExpired(fmt.Sprintf("etcd has gone back from revision %s to %s", cached, latest))
	}
	return nil
}

// persist repeats a request for as long as the API server is away.
func (r *reconnector) persist(ctx context.Context, request func() error) (took time.Duration, err error) {
	for began, logged := time.Now(), false; ; logged = true {
		if err = request(); !utilnet.IsConnectionRefused(err) && (!r.hasWorked.Load() || !isOutage(err)) {
			r.hasWorked.CompareAndSwap(false, err == nil)
			return time.Since(began), err
		}
		if !logged && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The API server is away")
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(wait.Jitter(reconnectInterval, 1)):
		}
	}
}

func isOutage(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return apierrors.IsTooManyRequests(err) || status.Status().Code >= http.StatusInternalServerError &&
			!apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
	}
	_, unsent := errors.AsType[*url.Error](err)
	return unsent
}
