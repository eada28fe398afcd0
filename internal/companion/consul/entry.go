// Package consul keeps Services and pods in Consul's catalog, under a node that stands for the cluster.
package consul

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// What is stored in Consul. Every later release must read it.
const (
	// formatKey is in the meta of our node and of our entries. Whatever lacks it is somebody else's.
	formatKey     = "kube-vip-balancer-format"
	formatVersion = "1"

	clusterKey   = "k8s-cluster-uid"
	namespaceKey = "k8s-namespace"
	nameKey      = "k8s-name"
	nodeKey      = "k8s-node"
	holderKey    = "vip-holder"

	podKind     = "pod"
	serviceKind = "service"
)

// entry is one instance of a Consul service, with its one check.
type entry struct {
	id      string
	name    string
	address string
	port    int
	tags    []string
	meta    map[string]string
	health
}

type health struct{ status, output string }

func passing(output string) health  { return health{api.HealthPassing, output} }
func critical(output string) health { return health{api.HealthCritical, output} }

// entries are those of one object, by key.
type entries map[string]entry

// key is the ID as Consul compares it.
func (e entry) key() string { return strings.ToLower(e.id) }

func (all entries) add(e entry, p problems) {
	if other, taken := all[e.key()]; taken {
		p.malformed("%s is left out, because Consul would take it for %s: they differ only in case", e.id, other.id)
	} else {
		all[e.key()] = e
	}
}

func (e entry) equal(other entry) bool {
	return e.name == other.name && e.address == other.address && e.port == other.port && e.health == other.health &&
		slices.Equal(e.tags, other.tags) && maps.Equal(e.meta, other.meta)
}

// newEntry returns an entry without address or health. Its ID leaves out all that can change, so that updates are
// in place: place tells a group's addresses apart by their role.
func newEntry(kind string, object client.Object, g group, place string) entry {
	return entry{
		id:   strings.Join([]string{kind, object.GetNamespace(), object.GetName(), g.label(), place}, ":"),
		port: g.port,
		meta: map[string]string{formatKey: formatVersion, namespaceKey: object.GetNamespace(), nameKey: object.GetName()},
	}
}

// ownerOf returns the object that an entry in the catalog was made for.
func ownerOf(kind string, service *api.AgentService) (key observe.Key, ours bool) {
	key = observe.Key{Namespace: service.Meta[namespaceKey], Name: service.Meta[nameKey]}
	return key, service.Meta[formatKey] != "" && strings.HasPrefix(service.ID, kind+":"+key.Namespace+":"+key.Name+":")
}

// place is an address, and the last part of its entry's ID.
type place struct{ name, address string }

// placesOf names addresses by their family: ipv4, ipv6 or host, and then ipv4-2 and so on.
func placesOf(prefix string, addresses ...string) []place {
	places, counts := make([]place, len(addresses)), map[string]int{}
	for i, address := range addresses {
		name := familyOf(address)
		counts[name]++
		if counts[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, counts[name])
		}
		places[i] = place{prefix + name, address}
	}
	return places
}

func familyOf(address string) string {
	switch ip, err := netip.ParseAddr(address); {
	case err != nil:
		return "host"
	case ip.Unmap().Is4():
		return "ipv4"
	}
	return "ipv6"
}
