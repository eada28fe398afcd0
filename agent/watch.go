package agent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// watchRetry, and up to as much again, passes from one attempt to the next. With the usual back-off, an agent
// would follow an outdated assignment for up to half a minute after an outage.
const watchRetry = 400 * time.Millisecond

func (c *apiClient) watchAssignments(ctx context.Context, l *loop) {
	request := func() *rest.Request { return c.assignments.Get().Resource("vipassignments") }
	c.reflect(ctx, "VIPAssignments", request, metav1.ListOptions{}, &l.blind, &store[*v1alpha1.VIPAssignment]{
		trim: trimAssignment,
		set:  func(a *v1alpha1.VIPAssignment) { l.post(ctx, func(now time.Time) { l.setAssignment(now, a) }) },
		remove: func(a *v1alpha1.VIPAssignment) {
			l.post(ctx, func(now time.Time) { l.deleteAssignment(now, a.Name) })
		},
		replace: func(all []*v1alpha1.VIPAssignment) {
			l.post(ctx, func(now time.Time) { l.replaceAssignments(now, all) })
		},
	})
}

func (c *apiClient) watchHeartbeat(ctx context.Context, namespace string, l *loop) {
	request := func() *rest.Request { return c.leases.Get().Namespace(namespace).Resource("leases") }
	selector := metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, record.HeartbeatLease).String(),
	}
	c.reflect(ctx, "the balancer's heartbeat", request, selector, &atomic.Bool{}, renewals(func() {
		// An agent that cannot see its assignments is as much on its own as one without a balancer.
		if !l.blind.Load() {
			l.post(ctx, l.agent.BalancerBeat)
		}
	}))
}

// renewals calls renewed for each change to a Lease's renewTime. It goes by no other node's clock.
func renewals(renewed func()) *store[*coordinationv1.Lease] {
	var last *metav1.MicroTime
	var listed bool
	set := func(lease *coordinationv1.Lease) {
		at := lease.Spec.RenewTime
		if at != nil && !at.Equal(last) && listed {
			renewed()
		}
		last = lease.Spec.RenewTime
	}
	return &store[*coordinationv1.Lease]{
		trim: func(*coordinationv1.Lease) {}, set: set, remove: func(*coordinationv1.Lease) {},
		replace: func(all []*coordinationv1.Lease) {
			for _, lease := range all {
				set(lease)
			}
			listed = true
		},
	}
}

// reflect keeps a store up to date until the context ends. failing is set while no watch can be opened.
func (c *apiClient) reflect(ctx context.Context, what string, get func() *rest.Request, selector metav1.ListOptions,
	failing *atomic.Bool, into cache.ReflectorStore,
) {
	request := func(options metav1.ListOptions) *rest.Request {
		options.FieldSelector, options.LabelSelector = selector.FieldSelector, selector.LabelSelector
		if !options.Watch || options.SendInitialEvents != nil {
			options.ResourceVersion = "" // the latest, which after a restore of etcd is older than ours
		}
		return get().MaxRetries(0).VersionedParams(&options, c.parameters)
	}
	failures := failureLog{log: klog.FromContext(ctx), what: "Watching " + what}
	justListed := false
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			justListed = true
			return request(options).Do(ctx).Get()
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			began := time.Now()
			watcher, err := request(options).Watch(ctx)
			// client-go hides a timeout behind a watch that ends at once.
			if err == nil && options.SendInitialEvents == nil && !justListed && time.Since(began) >= dialTimeout {
				watcher.Stop()
				err = context.DeadlineExceeded
			}
			justListed = false
			failing.Store(err != nil)
			if err != nil {
				// The Reflector would go on from where it was after some errors. etcd may have been restored meanwhile.
				return nil, errors.New(err.Error())
			}
			return watcher, nil
		},
	}
	reflector := cache.NewReflectorWithOptions(source, nil, into, cache.ReflectorOptions{
		Name: what, TypeDescription: what, Backoff: &wait.Backoff{Duration: watchRetry, Jitter: 1},
	})
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && ctx.Err() == nil {
			failing.Store(true)
			failures.note(err)
		}
	}, watchRetry, 1, false)
}

// store passes on what a Reflector finds, and keeps nothing.
type store[T any] struct {
	// trim drops what is not needed, while a listing is being collected.
	trim, set, remove func(T)
	replace           func([]T)
}

func (s *store[T]) Add(object any) error    { return with(object, s.set) }
func (s *store[T]) Update(object any) error { return with(object, s.set) }
func (s *store[T]) Delete(object any) error { return with(object, s.remove) }
func (s *store[T]) Resync() error           { return nil }

func (s *store[T]) Replace(objects []any, _ string) error {
	all := make([]T, 0, len(objects))
	for _, object := range objects {
		if err := with(object, func(typed T) { all = append(all, typed) }); err != nil {
			return err
		}
	}
	s.replace(all)
	return nil
}

func (s *store[T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return object, with(object, s.trim) }
}

func with[T any](object any, do func(T)) error {
	typed, ok := object.(T)
	if !ok {
		return fmt.Errorf("got a %T for a %T", object, typed)
	}
	do(typed)
	return nil
}
