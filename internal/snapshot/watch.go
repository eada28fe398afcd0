package snapshot

import (
	"context"
	"fmt"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CacheOptions returns the options for a cache that keeps only what a Cluster reads. Pods cannot be read back from it.
func CacheOptions() cache.Options {
	return cache.Options{
		DefaultTransform:            func(object any) (any, error) { return trim(object), nil },
		ReaderFailOnMissingInformer: true,
		ByObject: map[client.Object]cache.ByObject{
			// Node heartbeats are most of a cluster's Lease traffic. They are read on demand.
			&coordinationv1.Lease{}: {Field: fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease)},
			&corev1.Pod{}:           {Field: fields.OneTermNotEqualSelector("spec.nodeName", ""), Transform: shrinkPod},
		},
	}
}

// Mapper knows the kinds that a Cluster watches. Without discovery, a process can start while the API server is away.
func Mapper(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Service"), meta.RESTScopeNamespace)
	mapper.Add(discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	mapper.Add(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"), meta.RESTScopeRoot)
	return mapper, nil
}

// Watch feeds the Cluster from a cache that has not started yet. The function that it returns reports whether
// the Cluster has taken in the first listing of every kind.
func (c *Cluster) Watch(ctx context.Context, informers cache.Informers) (synced func() bool, err error) {
	var registrations []toolscache.ResourceEventHandlerRegistration
	for _, kind := range []client.Object{
		&corev1.Node{}, &corev1.Pod{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}, &coordinationv1.Lease{},
	} {
		registration, err := Subscribe(ctx, informers, kind, c.Update)
		if err != nil {
			return nil, err
		}
		registrations = append(registrations, registration)
	}
	return func() bool {
		for _, registration := range registrations {
			if !registration.HasSynced() {
				return false
			}
		}
		return true
	}, nil
}

// Subscribe has handle called for each object of a kind that appears, changes or goes.
func Subscribe(ctx context.Context, informers cache.Informers, kind client.Object, handle func(object client.Object, exists bool),
) (toolscache.ResourceEventHandlerRegistration, error) {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(object.(client.Object), true) },
		UpdateFunc: func(_, object any) { handle(object.(client.Object), true) },
		DeleteFunc: func(object any) {
			if tombstone, missed := object.(toolscache.DeletedFinalStateUnknown); missed {
				object = tombstone.Obj
			}
			handle(object.(client.Object), false)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	return registration, nil
}
