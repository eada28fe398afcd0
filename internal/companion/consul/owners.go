package consul

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// nameGrace is how long a namespace keeps a name after its last entry, so that a rollout cannot lose it.
	nameGrace = 10 * time.Minute
	// elsewhere stands for the namespace of an instance that no sync has registered.
	elsewhere = ""
)

// owners keeps each service's name to the namespaces that have instances of it. Names are in lower case, as Consul
// compares them.
type owners struct {
	// shared has the patterns of the names that anybody may join.
	shared []string
	// keep is how long a sighting of an entry counts.
	keep time.Duration

	mu sync.Mutex
	// seen says when each namespace last had an entry of a name, in this cluster.
	seen map[string]map[string]time.Time
	// listed has the names in the whole catalog, and the namespaces of those that have been looked up.
	listed   map[string]sets.Set[string]
	listedAt time.Time
}

// renew takes in entries that are in the catalog.
func (o *owners) renew(namespace string, registered entries) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, e := range registered {
		o.see(strings.ToLower(e.name), namespace)
	}
}

// forget drops the sightings that no longer count.
func (o *owners) forget() {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.seen, func(_ string, namespaces map[string]time.Time) bool {
		maps.DeleteFunc(namespaces, func(_ string, at time.Time) bool { return time.Since(at) > o.keep })
		return len(namespaces) == 0
	})
}

func (o *owners) see(name, namespace string) {
	if o.seen[name] == nil {
		o.seen[name] = map[string]time.Time{}
	}
	o.seen[name][namespace] = time.Now()
}

// admit drops the wanted entries that would join somebody else's service.
func (o *owners) admit(ctx context.Context, c catalog, namespace string, registered, wanted entries, p problems) error {
	for id, e := range wanted {
		name := strings.ToLower(e.name)
		isShared := func(pattern string) bool { matches, _ := path.Match(pattern, name); return matches }
		if registered[id].name == e.name || slices.ContainsFunc(o.shared, isShared) {
			continue
		}
		if granted, err := o.claim(ctx, c, name, namespace); err != nil {
			return err
		} else if !granted {
			delete(wanted, id)
			p.add(reasonNameTaken, "the service %s belongs to another namespace, or to instances outside Kubernetes: "+
				"choose another name, or have the operator add it to --shared-services", e.name)
		}
	}
	return nil
}

func (o *owners) claim(ctx context.Context, c catalog, name, namespace string) (granted bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.listedAt) > verifyInterval {
		o.listed, err = c.names(ctx)
		if err != nil {
			return false, err
		}
		o.listedAt = time.Now()
	}
	holders := sets.KeySet(o.seen[name])
	if known, listed := o.listed[name]; listed && len(holders) == 0 {
		holders = known
		if known == nil {
			holders, err = c.namespacesOf(ctx, name)
			if err != nil {
				return false, err
			}
			o.listed[name] = holders
		}
	}
	granted = len(holders) == 0 || holders.Has(namespace)
	if granted {
		o.see(name, namespace)
	}
	return granted, nil
}

// names returns the catalog's services, with none looked up.
func (c catalog) names(ctx context.Context) (map[string]sets.Set[string], error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	services, _, err := c.client.Catalog().Services(new(api.QueryOptions).WithContext(ctx))
	names := make(map[string]sets.Set[string], len(services))
	for name := range services {
		names[strings.ToLower(name)] = nil
	}
	return names, err
}

// namespacesOf takes a namespace of another cluster for the same team as its namesake here.
func (c catalog) namespacesOf(ctx context.Context, name string) (sets.Set[string], error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	instances, _, err := c.client.Catalog().Service(name, "", new(api.QueryOptions).WithContext(ctx))
	if len(instances) == 0 {
		return sets.New(elsewhere), err // they are on nodes that the token may not read
	}
	namespaces := sets.New[string]()
	for _, instance := range instances {
		if instance.ServiceMeta[formatKey] == "" {
			namespaces.Insert(elsewhere)
		} else {
			namespaces.Insert(instance.ServiceMeta[namespaceKey])
		}
	}
	return namespaces, err
}
