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
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	reconnectInterval = 400 * time.Millisecond
	// pageSize keeps a page of the largest Services or Leases to 50 MiB.
	pageSize = 200
)

// NewInformer returns an informer that reconnects as soon as the API server is back. client-go's own back-off grows
// to a minute for each kind, and caches of different ages would move VIPs for no cause.
func NewInformer(
	source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(reconnecting(source), kind, resync, indexers)
}

// Trimming is NewInformer for a cache whose transform is trim, which must pass what it has trimmed before. Where the
// API server streams no lists, client-go would hold all objects whole before it trimmed the first.
func Trimming(trim func(any) any) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers,
) toolscache.SharedIndexInformer {
	return func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		from := reconnecting(source)
		from.ListWithContextFunc = inTrimmedPages(from.ListWithContextFunc, trim)
		return toolscache.NewSharedIndexInformer(from, kind, resync, indexers)
	}
}

func inTrimmedPages(list toolscache.ListWithContextFunc, trim func(any) any) toolscache.ListWithContextFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		all := &metainternalversion.List{}
		for options.Limit = pageSize; ; {
			page, err := list(ctx, options)
			if err != nil {
				return nil, err
			}
			err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
				all.Items = append(all.Items, trim(item).(runtime.Object))
				return nil
			})
			listed := page.(metav1.ListInterface)
			all.ResourceVersion, options.Continue = listed.GetResourceVersion(), listed.GetContinue()
			if err != nil || options.Continue == "" {
				return all, err
			}
		}
	}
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
	err = r.checkRevision(ctx, options.ResourceVersion)
	if err != nil {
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
		err = request()
		if !utilnet.IsConnectionRefused(err) && (!r.hasWorked.Load() || !isOutage(err)) {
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
