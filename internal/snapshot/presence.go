package snapshot

import (
	"maps"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// Presence says whether a node shows signs of life.
type Presence int

// The presences.
const (
	Heard Presence = iota
	// Silent is passed over, though it may go on serving.
	Silent
	// Unreachable is also off the network or frozen, so that it cannot be serving.
	Unreachable
)

// presences has, by node, what the Leases of one namespace say against the State. A tenant may be able to write
// those, so they bear on no other namespace. It is immutable.
type presences map[string]Presence

func (p presences) silent() (silent map[string]bool) {
	for node, presence := range p {
		if silent == nil {
			silent = map[string]bool{}
		}
		silent[node] = presence != Heard
	}
	return silent
}

func (p presences) of(state *record.State, node string) Presence {
	silence, silent := state.Silent[node]
	switch own, differs := p[node]; {
	case differs:
		return own
	case silence.Unreachable:
		return Unreachable
	case silent:
		return Silent
	}
	return Heard
}

func (s *Snapshot) presencesIn(namespace string) presences {
	known, _ := s.presences.Load(namespace)
	own, _ := known.(presences)
	return own
}

// Presence returns that of a node, to the VIPs whose Leases are in a namespace.
func (s *Snapshot) Presence(namespace, node string) Presence {
	return s.presencesIn(namespace).of(s.state(), node)
}

// Presence returns that of a node, to the VIP of a managed View.
func (v View) Presence(node string) Presence { return v.Group.presences.of(v.Topology.State, node) }

// IsAlive reports whether a node is Ready and heard, to the VIP of a managed View.
func (v View) IsAlive(name string) bool {
	node, _ := v.Topology.Nodes.Get(name)
	return node.Ready && v.Presence(name) == Heard
}

// SetPresence is how the active balancer overrides the State for one namespace, or with nil ceases to.
// Calls must not overlap.
func (s *Snapshot) SetPresence(namespace, node string, presence *Presence) {
	own := presences{}
	maps.Copy(own, s.presencesIn(namespace))
	delete(own, node)
	if presence != nil {
		own[node] = *presence
	}
	s.presences.Store(namespace, own)
	if len(own) == 0 {
		s.presences.Delete(namespace)
	}
	s.outdateNamespace(namespace)
}
