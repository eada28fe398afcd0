package placement

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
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
	// Silent is set while the node gives no sign of life, though it may still read Ready.
	Silent bool
	// KubeVipAbsent is set only on positive knowledge; "unknown" is false.
	KubeVipAbsent bool
	// DownLinks are its interfaces that are known to be down or missing. "" is the one that kube-vip uses by default.
	DownLinks sets.Set[string]
	// Links are the interfaces that its agent reports. It is nil if no agent does.
	Links sets.Set[string]
}

// Nodes is an immutable set of nodes that can be looked up by the names that people and kube-vip use.
type Nodes struct {
	sorted  []Node
	byName  map[string]int
	byShort map[string][]string
	// byEntry has the nodes that each label, and the wildcard, stand for.
	byEntry map[Entry][]int
	hashes  []uint64
}

// NewNodes indexes nodes. Their order does not matter.
func NewNodes(nodes []Node) *Nodes {
	byName := func(a, b Node) int { return strings.Compare(a.Name, b.Name) }
	n := &Nodes{
		sorted:  slices.SortedFunc(slices.Values(nodes), byName),
		byEntry: map[Entry][]int{},
		byName:  make(map[string]int, len(nodes)),
		byShort: map[string][]string{},
	}
	for i, node := range n.sorted {
		n.byName[node.Name] = i
		n.hashes = append(n.hashes, xxhash.Sum64String(node.Name))
		n.byEntry[Entry{}] = append(n.byEntry[Entry{}], i)
		for label, value := range node.Labels {
			entry := Entry{Label: label, Value: value}
			n.byEntry[entry] = append(n.byEntry[entry], i)
		}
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

// Unmatched returns the first few entries that stand for no node.
func (n *Nodes) Unmatched(priority Priority) (unmatched Priority) {
	const most = 8
	for _, entry := range priority {
		if len(unmatched) < most && !entry.IsWildcard() && len(n.selectedBy(entry)) == 0 {
			unmatched = append(unmatched, entry)
		}
	}
	return unmatched
}

// WhyUnmatched describes those entries. The search for a near name reads every node, so keep it off busy paths.
func (n *Nodes) WhyUnmatched(priority Priority) (notes []string) {
	for _, entry := range n.Unmatched(priority) {
		notes = append(notes, n.whyUnmatched(entry))
	}
	return notes
}

func (n *Nodes) whyUnmatched(entry Entry) string {
	switch {
	case entry.Label != "":
		return fmt.Sprintf("no node has the label %q", entry)
	case len(n.byShort[entry.Node]) > 1:
		matches := n.byShort[entry.Node]
		return fmt.Sprintf("%q could be %q or %q: write the full name", entry, matches[0], matches[1])
	}
	var names []string
	for _, node := range n.sorted {
		names = append(names, node.Name)
		if short, _, isLong := strings.Cut(node.Name, "."); isLong && n.Resolve(short) == node.Name {
			names = append(names, short)
		}
	}
	if meant := nearest(entry.Node, names, max(len(entry.Node)/3, 1)); meant != "" {
		return fmt.Sprintf("there is no node %q: did you mean %q?", entry, meant)
	}
	return fmt.Sprintf("there is no node %q", entry)
}

// Split returns the names of the nodes that meet all of the rules, and of the others.
func (n *Nodes) Split(rules []Rule) (allowed, forbidden []string) {
	for i := range n.sorted {
		if node := &n.sorted[i]; brokenRule(rules, node) == nil {
			allowed = append(allowed, node.Name)
		} else {
			forbidden = append(forbidden, node.Name)
		}
	}
	return allowed, forbidden
}

func brokenRule(rules []Rule, node *Node) *Rule {
	for i := range rules {
		if !rules[i].nodes.Matches(labels.Set(node.Labels)) {
			return &rules[i]
		}
	}
	return nil
}

func (n *Nodes) name(i int) string {
	if i == noNode {
		return ""
	}
	return n.sorted[i].Name
}

func (n *Nodes) selectedBy(entry Entry) []int {
	if i, found := n.byName[n.Resolve(entry.Node)]; found {
		return []int{i}
	}
	return n.byEntry[entry]
}

const unlisted = MaxPriorityEntries

// position returns the index of the first entry that stands for a node.
func (n *Nodes) position(priority Priority, i int) int {
	for position, entry := range priority {
		if _, selected := slices.BinarySearch(n.selectedBy(entry), i); selected {
			return position
		}
	}
	return unlisted
}
