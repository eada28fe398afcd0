// Package inspect follows a cluster from outside, and says where each VIP is, why, and what happens next.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// InstallName is the name of the webhook configurations, and the default name of the install's namespace.
	InstallName = "kube-vip-balancer"

	pollInterval   = 100 * time.Millisecond
	connectTimeout = 15 * time.Second
)

// Live is a model of a cluster that keeps up with it.
type Live struct {
	*snapshot.Cluster
	Config *rest.Config
	Client kubernetes.Interface
}

// Follow returns once it has read the cluster, and keeps up until ctx ends. With no balancerNamespace it takes the
// one that the webhook configuration names.
func Follow(ctx context.Context, config *rest.Config, balancerNamespace string) (*Live, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	installed, err := findInstall(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	live := &Live{Cluster: snapshot.New(clock.RealClock{}, cmp.Or(balancerNamespace, installed)), Config: rest.CopyConfig(config), Client: client}

	// An informer retries for ever, so the first error has to end the wait. Later ones it may retry.
	reading, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	options := snapshot.CacheOptions()
	options.DefaultWatchErrorHandler = func(_ context.Context, _ *toolscache.Reflector, err error) { failed(err) }
	if options.Mapper, err = snapshot.Mapper(nil, nil); err != nil {
		return nil, err
	}
	informers, err := cache.New(config, options)
	if err != nil {
		return nil, fmt.Errorf("creating a cache: %w", err)
	}
	synced, err := live.Watch(ctx, informers)
	if err != nil {
		return nil, err
	}
	go func() { failed(informers.Start(ctx)) }()
	if !toolscache.WaitForCacheSync(reading.Done(), synced) {
		return nil, fmt.Errorf("reading the cluster: %w", context.Cause(reading))
	}
	return live, nil
}

func findInstall(ctx context.Context, client kubernetes.Interface) (namespace string, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	configuration, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, InstallName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return InstallName, nil
	}
	if err != nil {
		return "", err
	}
	for _, webhook := range configuration.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil {
			return service.Namespace, nil
		}
	}
	return InstallName, nil
}

// Poll calls done ten times a second, until it is or fails. Renewals and the passing of time raise no event to wait on.
func Poll(ctx context.Context, done func() (bool, error)) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return done() })
}

// Repeat calls show four times a second until ctx ends. It fails once the API server stops answering, since every
// Lease would then look abandoned.
func (l *Live) Repeat(ctx context.Context, show func() error) error {
	const interval, pingTimeout = 250 * time.Millisecond, 10 * time.Second
	var answered time.Time
	err := wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		if time.Since(answered) < time.Second {
			return false, show()
		}
		answered = time.Now()
		if err := l.Client.Discovery().RESTClient().Get().AbsPath("/version").Timeout(pingTimeout).Do(ctx).Error(); err != nil {
			return false, fmt.Errorf("lost the cluster: %w", err)
		}
		return false, nil
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return err
}

// Settle waits until it can tell of the balancer, and of each Lease that keep accepts, whether it is being renewed.
// That takes time only for one whose last renewal looks old, which a node's wrong clock can also cause.
func (l *Live) Settle(ctx context.Context, keep func(snapshot.View) bool) error {
	return Poll(ctx, func() (bool, error) {
		now := time.Now()
		return pulseOf(l.LeaderLease(), leaderSilence, now) != unsure && !slices.ContainsFunc(l.Views(), func(view snapshot.View) bool {
			return keep(view) && pulseOfVIP(view, now) == unsure
		}), nil
	})
}

// viewOf returns the View that a Service appears in.
func viewOf(views []snapshot.View, key snapshot.Key) (snapshot.View, *snapshot.Service, bool) {
	for _, view := range views {
		for _, service := range ServicesOf(view) {
			if service.Key == key {
				return view, service, true
			}
		}
	}
	return snapshot.View{}, nil, false
}

// find returns the settled View of a Service, or says why there is none.
func (l *Live) find(ctx context.Context, key snapshot.Key) (snapshot.View, *snapshot.Service, error) {
	if view, _, found := viewOf(l.Views(), key); found {
		if err := l.Settle(ctx, func(other snapshot.View) bool { return other.Key == view.Key }); err != nil {
			return snapshot.View{}, nil, err
		}
	}
	if view, service, found := viewOf(l.Views(), key); found {
		return view, service, nil
	}
	_, err := l.Client.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("namespace %q has no Service %q", key.Namespace, key.Name)
	case err == nil:
		err = errors.New("kube-vip gives Service " + key.String() + " no VIP: it is not of type LoadBalancer, or is left to another load balancer")
	}
	return snapshot.View{}, nil, err
}

// ServicesOf returns every Service of a View, placed or not.
func ServicesOf(view snapshot.View) []*snapshot.Service {
	services := slices.Concat(view.Services, view.Unmanaged)
	for _, left := range view.LeftAlone {
		services = append(services, left.Service)
	}
	return services
}
