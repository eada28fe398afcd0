// Package watch gives typed access to the informers of a controller-runtime cache.
package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Handler takes in a change to an object. Either side is nil if the object does not exist. It must not block.
type Handler func(before, after client.Object)

// Typed returns a Handler of the objects of type *T.
func Typed[T any](handle func(before, after *T)) Handler {
	return func(before, after client.Object) { handle(As[T](before), As[T](after)) }
}

// Watches are the handlers on a cache's informers.
type Watches struct {
	Informers     cache.Informers
	registrations []toolscache.ResourceEventHandlerRegistration
}

// Add gives connect the indexer of a kind, and has the Handler that it returns called after each change to it.
func (w *Watches) Add(
	ctx context.Context, kind client.Object, connect func(toolscache.Indexer) (Handler, error),
) error {
	informer, err := w.Informers.GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	handle, err := connectTo(informer, connect)
	if err != nil {
		return fmt.Errorf("indexing %T: %w", kind, err)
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

func connectTo(informer cache.Informer, connect func(toolscache.Indexer) (Handler, error)) (Handler, error) {
	if shared, isShared := informer.(toolscache.SharedIndexInformer); isShared {
		return connect(shared.GetIndexer())
	}
	// A cache that is kept to some namespaces does not give its indexers out, so the events fill one of our own.
	indexer := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{})
	handle, err := connect(indexer)
	return func(before, after client.Object) {
		// These fail only for an object without metadata.
		if after == nil {
			_ = indexer.Delete(before)
		} else {
			_ = indexer.Update(after)
		}
		handle(before, after)
	}, err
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
