package observe

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const indexName = "sync"

// Store reads one kind of object from its informer. It makes no copies, so what it returns must not be changed.
type Store[T client.Object] struct{ Indexer toolscache.Indexer }

// NewStore watches a kind, on a standby too. index, unless nil, returns what Find finds an object by.
// changed gets nil for before if the object is new, and for after if it is gone. It must not block.
func NewStore[T client.Object](ctx context.Context, o *Observer, kind T, index func(T) string,
	changed func(before, after T),
) (Store[T], error) {
	found, err := o.manager.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return Store[T]{}, fmt.Errorf("watching %T: %w", kind, err)
	}
	informer := found.(toolscache.SharedIndexInformer)
	if index != nil {
		indexer := func(object any) ([]string, error) { return []string{index(object.(T))}, nil }
		if err := informer.AddIndexers(toolscache.Indexers{indexName: indexer}); err != nil {
			return Store[T]{}, fmt.Errorf("indexing %T: %w", kind, err)
		}
	}
	err = o.watches.Add(ctx, kind, func(before, after client.Object) { changed(as[T](before), as[T](after)) })
	return Store[T]{informer.GetIndexer()}, err
}

// Get returns an object, or nil.
func (s Store[T]) Get(key Key) T {
	item, _, _ := s.Indexer.GetByKey(toolscache.NamespacedNameAsObjectName(key).String()) // a map never fails
	return as[T](item)
}

// Find returns the objects whose index has a value.
func (s Store[T]) Find(value string) (objects []T) {
	items, _ := s.Indexer.ByIndex(indexName, value) // fails only for an index that does not exist
	for _, item := range items {
		objects = append(objects, item.(T))
	}
	return objects
}

// Keys returns the keys of all objects.
func (s Store[T]) Keys() (keys []Key) {
	for _, item := range s.Indexer.List() {
		keys = append(keys, client.ObjectKeyFromObject(item.(T)))
	}
	return keys
}

func as[T client.Object](item any) T {
	object, _ := item.(T)
	return object
}
