package watch

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
)

// Store reads the objects of type *T from an informer. It makes no copies, so what it returns must not be changed.
type Store[T any] struct{ toolscache.Indexer }

// Get returns an object, or nil.
func (s Store[T]) Get(key types.NamespacedName) *T {
	object, _, _ := s.GetByKey(toolscache.NamespacedNameAsObjectName(key).String()) // a map never fails
	return As[T](object)
}

// Find returns the objects that an index has under a value.
func (s Store[T]) Find(index, value string) []*T {
	objects, _ := s.ByIndex(index, value) // fails only for an index that does not exist
	found := make([]*T, len(objects))
	for i, object := range objects {
		found[i] = object.(*T)
	}
	return found
}

// Keys returns the keys of all objects.
func (s Store[T]) Keys() []types.NamespacedName { return ParseKeys(s.ListKeys()) }

// ParseKeys reads keys of the form "namespace/name" or "name".
func ParseKeys(texts []string) []types.NamespacedName {
	keys := make([]types.NamespacedName, len(texts))
	for i, text := range texts {
		keys[i].Name = text
		if namespace, name, namespaced := strings.Cut(text, "/"); namespaced {
			keys[i] = types.NamespacedName{Namespace: namespace, Name: name}
		}
	}
	return keys
}

// Index returns an index of the objects of type *T, which passes others by.
func Index[T any](values func(*T) []string) toolscache.IndexFunc {
	return func(object any) ([]string, error) {
		if typed := As[T](object); typed != nil {
			return values(typed), nil
		}
		return nil, nil
	}
}

// As returns an object if it is a *T, and else nil.
func As[T any](object any) *T {
	typed, _ := object.(*T)
	return typed
}
