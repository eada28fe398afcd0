package placement

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Node is what placement needs to know about a node.
type Node struct {
	Name               string
	Labels             map[string]string
	Ready              bool
	NetworkUnavailable bool
	Cordoned           bool
	Evacuating         bool
	// EvacuatedBy says who asked for the evacuation.
	EvacuatedBy string
	// Benched is set while the node has fallen silent, though it may still read Ready.
	Benched bool
	// KubeVipAbsent is set only on positive knowledge; "unknown" is false.
	KubeVipAbsent bool
}

// Nodes is an immutable set of nodes that can be looked up by the names that people and kube-vip use.
type Nodes struct {
	sorted  []Node
	byName  map[string]int
	byShort map[string][]string
}

// NewNodes indexes nodes. Their order does not matter.
func NewNodes(nodes []Node) *Nodes {
	n := &Nodes{
		sorted:  slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return strings.Compare(a.Name, b.Name) }),
		byName:  make(map[string]int, len(nodes)),
		byShort: map[string][]string{},
	}
	for i, node := range n.sorted {
		n.byName[node.Name] = i
		for end, r := range node.Name {
			if r == '.' {
				n.byShort[node.Name[:end]] = append(n.byShort[node.Name[:end]], node.Name)
			}
		}
	}
	return n
}

// All yields the nodes in the order of their names.
func (n *Nodes) All() iter.Seq[Node] { return slices.Values(n.sorted) }

// Get returns the node of exactly this name.
func (n *Nodes) Get(name string) (Node, bool) {
	i, found := n.byName[name]
	if !found {
		return Node{}, false
	}
	return n.sorted[i], true
}

// Resolve returns the node of this name, else the one node whose name starts with it and a dot, else "".
func (n *Nodes) Resolve(name string) string {
	if _, exact := n.byName[name]; exact {
		return name
	}
	if matches := n.byShort[name]; len(matches) == 1 {
		return matches[0]
	}
	return ""
}

// Unmatched describes the first few entries that stand for no node.
func (n *Nodes) Unmatched(priority Priority) []string {
	// The search for a near name reads every node, so a list full of typos must not run it 256 times.
	const most = 8
	var notes []string
	for _, entry := range priority {
		if note := n.whyUnmatched(entry); note != "" {
			if notes = append(notes, note); len(notes) == most {
				break
			}
		}
	}
	return notes
}

func (n *Nodes) whyUnmatched(entry Entry) string {
	switch {
	case entry.IsWildcard() || n.Resolve(entry.Node) != "":
		return ""
	case entry.Label != "":
		if slices.ContainsFunc(n.sorted, entry.selects) {
			return ""
		}
		return fmt.Sprintf("no node has the label %q", entry)
	case len(n.byShort[entry.Node]) > 1:
		matches := n.byShort[entry.Node]
		return fmt.Sprintf("%q could be %q or %q: write the full name", entry, matches[0], matches[1])
	case len(n.sorted) == 0:
		return fmt.Sprintf("there is no node %q", entry)
	}
	var names []string
	for _, node := range n.sorted {
		names = append(names, node.Name)
		if short, _, isLong := strings.Cut(node.Name, "."); isLong && n.Resolve(short) == node.Name {
			names = append(names, short)
		}
	}
	return fmt.Sprintf("there is no node %q: did you mean %q?", entry, nearest(entry.Node, names))
}

func (e Entry) selects(node Node) bool {
	value, labelled := node.Labels[e.Label]
	return labelled && value == e.Value
}

const unlisted = MaxPriorityEntries

// positions gives each node, in the order of n.sorted, the first entry that stands for it.
func (n *Nodes) positions(priority Priority) []int {
	positions := slices.Repeat([]int{unlisted}, len(n.sorted))
	for position, entry := range priority {
		if entry.Node != "" {
			if i, found := n.byName[n.Resolve(entry.Node)]; found {
				positions[i] = min(positions[i], position)
			}
			continue
		}
		for i, node := range n.sorted {
			if entry.IsWildcard() || entry.selects(node) {
				positions[i] = min(positions[i], position)
			}
		}
	}
	return positions
}
