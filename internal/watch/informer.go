package watch

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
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
	from := toolscache.ToListerWatcherWithContext(source)
	return &toolscache.ListWatch{
		ListWithContextFunc: from.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			for {
				watcher, err := from.WatchWithContext(ctx, options)
				if !utilnet.IsConnectionRefused(err) {
					return watcher, err
				}
				select {
				case <-ctx.Done():
					return nil, ctx.Err()
				case <-time.After(wait.Jitter(reconnectInterval, 1)):
				}
			}
		},
	}
}
