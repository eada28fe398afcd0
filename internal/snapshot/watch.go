package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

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
func (s *Snapshot) Watch(ctx context.Context, watches *Watches, kinds ...client.Object) error {
	for _, kind := range kinds {
		informer, err := watches.Informers.GetInformer(ctx, kind)
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		handle, err := s.Connect(kind, informer.(toolscache.SharedIndexInformer).GetIndexer())
		if err != nil {
			return fmt.Errorf("indexing %T: %w", kind, err)
		}
		if err := watches.Add(ctx, kind, handle); err != nil {
			return err
		}
	}
	return nil
}

// Watches are the handlers on a cache's informers.
type Watches struct {
	Informers     cache.Informers
	registrations []toolscache.ResourceEventHandlerRegistration
}

// Add has handle called for each object of a kind that appears, changes or goes.
func (w *Watches) Add(ctx context.Context, kind client.Object, handle Handler) error {
	informer, err := w.Informers.GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(nil, object.(client.Object)) },
		UpdateFunc: func(before, after any) { handle(before.(client.Object), after.(client.Object)) },
		DeleteFunc: func(object any) {
			if tombstone, missed := object.(toolscache.DeletedFinalStateUnknown); missed {
				object = tombstone.Obj
			}
			handle(object.(client.Object), nil)
		},
	})
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	w.registrations = append(w.registrations, registration)
	return nil
}

// Synced reports whether every handler has taken in its first listing.
func (w *Watches) Synced() bool {
	return !slices.ContainsFunc(w.registrations, func(r toolscache.ResourceEventHandlerRegistration) bool {
		return !r.HasSynced()
	})
}

// Check is Synced as a readiness check.
func (w *Watches) Check(*http.Request) error {
	if !w.Synced() {
		return errors.New("the caches have not synced")
	}
	return nil
}
