package snapshot

import (
	"context"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// Every manager, cache and client uses client-go's scheme unless it is given another.
func init() { utilruntime.Must(v1alpha1.AddToScheme(scheme.Scheme)) }

// CacheOptions returns the options for a cache that keeps only what a Snapshot reads. Pods and Services cannot be
// read back from it.
func CacheOptions() cache.Options {
	// Node heartbeats are most of a cluster's Lease traffic. They are read on demand.
	noHeartbeats := fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease)
	return cache.Options{
		DefaultTransform:            func(object any) (any, error) { return Trim(object), nil },
		ReaderFailOnMissingInformer: true,
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: {Field: noHeartbeats},
			&corev1.Pod{}:           {Field: fields.OneTermNotEqualSelector("spec.nodeName", ""), Transform: shrinkPod},
		},
	}
}

// Mapper knows the kinds that the balancer uses. Without discovery, a process can start while the API server is away.
func Mapper(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Service"), meta.RESTScopeNamespace)
	mapper.Add(discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	mapper.Add(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("VIPAssignment"), meta.RESTScopeRoot)
	return mapper, nil
}

// Kinds returns the kinds that placement depends on.
func Kinds() []client.Object {
	return []client.Object{
		&corev1.Node{}, &corev1.Pod{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}, &coordinationv1.Lease{},
	}
}

// Watch connects the Snapshot to a cache that has not started yet. A kind that is left out reads as having no objects.
func (s *Snapshot) Watch(ctx context.Context, watches *watch.Watches, kinds ...client.Object) error {
	for _, kind := range kinds {
		if err := watches.Add(ctx, kind, func(indexer toolscache.Indexer) (watch.Handler, error) {
			return s.Connect(kind, indexer)
		}); err != nil {
			return err
		}
	}
	return nil
}
