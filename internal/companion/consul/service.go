package consul

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// serviceState is a Service, and all else that its entries depend on.
type serviceState struct {
	service *corev1.Service
	holding observe.Holding
	// readyOn has the nodes with a ready endpoint, and "" for an endpoint on no node.
	readyOn sets.Set[string]
	nodes   watch.Store[corev1.Node]
}

func (s serviceState) entries(registered entries, p problems) entries {
	var settings []setting
	for _, key := range slices.Sorted(maps.Keys(s.service.Annotations)) {
		if isAnnotationKey(key) {
			settings = append(settings, setting{key, s.service.Annotations[key]})
		}
	}
	wanted := entries{}
	for _, g := range parseGroups(settings, serviceAttributes, p) {
		tags := splitList(g.values[attributeTags], ",")
		prefix := ""
		if slices.ContainsFunc(tags, isUITag) {
			prefix = "IUI_"
		}
		name := g.name(prefix, p)
		if name == "" {
			continue
		}
		for _, e := range s.placed(g, registered, p) {
			e.name, e.tags = name, tags
			wanted.add(e, p)
		}
	}
	return wanted
}

func isUITag(tag string) bool {
	key, value, _ := cutPair(tag)
	return strings.EqualFold(key, "protocol") && strings.EqualFold(value, "UI")
}

// placed returns a group's entries, without name or tags.
func (s serviceState) placed(g group, registered entries, p problems) []entry {
	spec := &s.service.Spec
	port := slices.IndexFunc(spec.Ports, func(port corev1.ServicePort) bool { return int(port.Port) == g.port })
	switch {
	case spec.Type == corev1.ServiceTypeExternalName || spec.ClusterIP == corev1.ClusterIPNone:
		p.add(reasonNoAddress,
			"a headless or ExternalName Service has no address to register: put the keys in its pods' environment")
	case port < 0:
		p.malformed("%s: the Service has no port %d", g.key(attributeName), g.port)
	case len(s.holding.Addresses) > 0:
		return s.atVIPs(g, registered)
	case spec.Type == corev1.ServiceTypeClusterIP:
		return s.at(g, placesOf("", spec.ClusterIPs...), s.endpointHealth())
	case spec.Ports[port].NodePort != 0:
		return s.atNodes(g, int(spec.Ports[port].NodePort))
	}
	return nil
}

func (s serviceState) at(g group, places []place, h health) []entry {
	placed := make([]entry, len(places))
	for i, at := range places {
		placed[i] = newEntry(serviceKind, s.service, g, at.name)
		placed[i].address, placed[i].health = at.address, h
	}
	return placed
}

var (
	noEndpoint = critical("The Service has no ready endpoint.")
	unheld     = critical("No node holds the VIP.")
)

func (s serviceState) endpointHealth() health {
	if len(s.readyOn) > 0 {
		return passing("The Service has a ready endpoint.")
	}
	return noEndpoint
}

func (s serviceState) atVIPs(g group, registered entries) []entry {
	placed := s.at(g, placesOf("", s.holding.Addresses...), s.endpointHealth())
	// Without a status, a holder is the only sign that the address is served.
	needsHolder := s.holding.Managed || len(s.service.Status.LoadBalancer.Ingress) == 0
	for i := range placed {
		e, holder := &placed[i], s.holding.Holder
		if s.holding.Unsure {
			holder = registered[e.key()].meta[holderKey]
		}
		if holder != "" {
			e.meta[holderKey] = holder
		} else if needsHolder && e.health != noEndpoint {
			e.health = unheld
		}
	}
	return placed
}

func (s serviceState) atNodes(g group, nodePort int) []entry {
	local := s.service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
	var placed []entry
	for _, key := range s.nodes.Keys() {
		node, addresses := key.Name, readyAddresses(s.nodes.Get(key))
		var places []place
		for _, family := range s.service.Spec.IPFamilies {
			ofFamily := func(address string) bool { return strings.EqualFold(familyOf(address), string(family)) }
			if i := slices.IndexFunc(addresses, ofFamily); i >= 0 {
				places = append(places, placesOf("node:"+node+":", addresses[i])...)
			}
		}
		h := s.endpointHealth()
		if local && !s.readyOn.Has(node) {
			h = critical("The Service has no ready endpoint on this node.")
		}
		for _, e := range s.at(g, places, h) {
			e.port, e.meta[nodeKey] = nodePort, node
			placed = append(placed, e)
		}
	}
	return placed
}
