// Package feed stands in for the informers of a snapshot, where a test has a clock of its own.
package feed

import (
	"reflect"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// Feed is connected to one snapshot.
type Feed map[reflect.Type]source

type source struct {
	indexer   toolscache.Indexer
	handle    watch.Handler
	namespace string
}

// New connects every kind.
func New(s *snapshot.Snapshot) Feed {
	f := Feed{}
	for _, kind := range append(snapshot.Kinds(), snapshot.OwnKinds()...) {
		indexer := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{})
		handle, err := s.Connect(kind, indexer)
		must(err)
		f[reflect.TypeOf(kind)] = source{indexer, handle, s.StateKey().Namespace}
	}
	return f
}

// Apply takes in new or changed objects.
func (f Feed) Apply(objects ...client.Object) {
	for _, object := range objects {
		s := f[reflect.TypeOf(object)]
		before, trimmed := s.stored(object), snapshot.Trim(object, s.namespace).(client.Object)
		must(s.indexer.Update(trimmed))
		s.handle(before, trimmed)
	}
}

// Store takes in a change whose handler has yet to run.
func (f Feed) Store(object client.Object) {
	s := f[reflect.TypeOf(object)]
	must(s.indexer.Update(snapshot.Trim(object, s.namespace)))
}

// Remove takes in a deletion.
func (f Feed) Remove(object client.Object) {
	s := f[reflect.TypeOf(object)]
	before := s.stored(object)
	must(s.indexer.Delete(before))
	s.handle(before, nil)
}

func (s source) stored(object client.Object) client.Object {
	item, _, err := s.indexer.Get(object)
	must(err)
	stored, _ := item.(client.Object)
	return stored
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
