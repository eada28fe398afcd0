package snapshot

import (
	"cmp"
	"strings"
)

// Identity is the name under which a node's kube-vip holds Leases.
type Identity struct {
	Name string
	// Seen is set if it has renewed a Lease of the namespace under that name.
	Seen bool
	// Guessed is set if the name rests only on the odd form of another node's.
	Guessed bool
}

// Identity returns the name under which a node would hold a new Lease in a namespace.
func (s *Snapshot) Identity(namespace, node string) Identity {
	seen, _ := s.leases.evidence(namespace)
	return s.Topology().identity(node, seen[node], "")
}

// Identity returns the name under which a node would hold the Lease.
func (v View) Identity(node string) Identity {
	lease := cmp.Or(v.Leader, v.Lease, &Lease{})
	return v.Topology.identity(node, v.identities[node], cmp.Or(lease.LastHolder, lease.Record.Move.FromIdentity))
}

// identity takes after the identity like, failing better evidence.
func (t *Topology) identity(node, seen, like string) Identity {
	stated, model := t.Fleet.On(node).Identity, t.NodeOf(like)
	switch {
	case seen != "" && (stated == "" || strings.EqualFold(seen, stated)):
		return Identity{Name: seen, Seen: true}
	case stated != "":
		return Identity{Name: stated}
	case model == "" || model == like:
		return Identity{Name: node}
	}
	guess := shortName(node)
	switch _, domain, isLong := strings.Cut(like, "."); {
	case strings.EqualFold(like, model):
		guess = node
	case strings.EqualFold(like, t.hosts[model].name) && t.hosts[node].name != "":
		guess = t.hosts[node].name
	case isLong:
		guess += "." + domain
	}
	if like != strings.ToLower(like) && like == strings.ToUpper(like) {
		guess = strings.ToUpper(guess)
	}
	return Identity{Name: guess, Guessed: true}
}
