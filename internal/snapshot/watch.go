package snapshot

import (
	"context"
	"fmt"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// Every manager, cache and client uses client-go's scheme unless it is given another.
func init() { utilruntime.Must(v1alpha1.AddToScheme(scheme.Scheme)) }

// CacheOptions returns the options for a cache that keeps only what a Snapshot reads. Pods and Services cannot be
// read back from it. namespace is the balancer's.
func CacheOptions(namespace string) cache.Options {
	// Node heartbeats are most of a cluster's Lease traffic. They are read on demand.
	noHeartbeats := fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease)
	return cache.Options{
		DefaultTransform:            func(object any) (any, error) { return Trim(object, namespace), nil },
		ReaderFailOnMissingInformer: true,
		NewInformer:                 watch.Trimming(func(object any) any { return Trim(object, namespace) }),
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: {Field: noHeartbeats},
			&corev1.Pod{}:           {Field: fields.OneTermNotEqualSelector("spec.nodeName", "")},
		},
	}
}

// Mapper knows the kinds that the balancer uses. Without discovery, a process can start while the API server is away.
func Mapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Service"), meta.RESTScopeNamespace)
	mapper.Add(discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	mapper.Add(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("VIPAssignment"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("VIPPolicy"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	return mapper
}

// HolderKinds returns the kinds that bear on where a VIP is.
func HolderKinds() []client.Object {
	return []client.Object{&corev1.Node{}, &corev1.Pod{}, &corev1.Service{}, &coordinationv1.Lease{}}
}

// Kinds returns those that bear on where it should be.
func Kinds() []client.Object { return append(HolderKinds(), &discoveryv1.EndpointSlice{}) }

// Watch connects the Snapshot to a cache that has not started yet. A kind that is left out reads as having no objects.
func (s *Snapshot) Watch(ctx context.Context, watches *watch.Watches, kinds ...client.Object) error {
	for _, kind := range kinds {
		if err := watches.Add(ctx, kind, func(indexer toolscache.Indexer) (watch.Handler, error) {
			handle, err := s.Connect(kind, indexer)
			return func(before, after client.Object) {
				logNewFaults(ctx, before, after)
				handle(before, after)
			}, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// Follow returns a Snapshot on a cache of its own, once that has read the cluster. It keeps up until ctx ends.
func Follow(ctx context.Context, config *rest.Config, namespace string, options cache.Options, kinds ...client.Object,
) (*Snapshot, error) {
	// An informer retries for ever, so the first error has to end the wait. Later ones it may retry.
	reading, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	options.DefaultWatchErrorHandler = func(_ context.Context, _ *toolscache.Reflector, err error) { failed(err) }
	options.Mapper = Mapper()
	informers, err := cache.New(config, options)
	if err != nil {
		return nil, fmt.Errorf("creating a cache: %w", err)
	}
	s, watches := New(clock.RealClock{}, namespace, nil), &watch.Watches{Informers: informers}
	s.NodesHidden = len(options.DefaultNamespaces) > 0
	if err := s.Watch(ctx, watches, kinds...); err != nil {
		return nil, err
	}
	following, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { failed(informers.Start(following)) })
	s.Freeze = func() {
		stop()
		running.Wait()
	}
	if !toolscache.WaitForCacheSync(reading.Done(), watches.Synced) {
		return nil, fmt.Errorf("reading the cluster: %w", context.Cause(reading))
	}
	return s, nil
}

// OwnKinds returns our own kinds, and the Namespaces that VIPPolicies select by. A reader can do without them.
func OwnKinds() []client.Object {
	return []client.Object{&v1alpha1.VIPAssignment{}, &v1alpha1.VIPPolicy{}, &corev1.Namespace{}}
}

// Listable returns those of the kinds that the cluster has, and that we may list in a namespace.
func Listable(ctx context.Context, config *rest.Config, namespace string, kinds ...client.Object,
) (listable []client.Object, err error) {
	reader, err := client.New(config, client.Options{Mapper: Mapper()})
	for i := 0; i < len(kinds) && err == nil; i++ {
		list := &metav1.PartialObjectMetadataList{}
		kind, _ := reader.GroupVersionKindFor(kinds[i]) // the scheme has them all
		list.SetGroupVersionKind(kind)
		err = reader.List(ctx, list, client.InNamespace(namespace), client.Limit(1))
		switch {
		case err == nil:
			listable = append(listable, kinds[i])
		case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
			err = nil
		}
	}
	return listable, err
}
