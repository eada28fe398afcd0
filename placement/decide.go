package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Options are the operator's choices that change a ranking.
type Options struct {
	IgnoreCordon bool `json:"ignoreCordon,omitempty"`
}

// VIP is one thing to place: a Service, or the Services of a namespace that share an address or a Lease.
type VIP struct {
	// Name is unique among the VIPs decided together, and seeds the tie-break.
	Name     string
	Priority Priority
	Rules    []Rule
	// MovedTo is the node that a manual move prefers, if one is in force.
	MovedTo string
	// Interface is the one that it must be on, or "" for kube-vip's default.
	Interface string
	// Holders are the nodes that hold its Leases now, the oldest Service's first.
	Holders []string
	// Planned is where the last decision of its spread group put it, and Standby the node that would now take over.
	Planned, Standby string
	// Required has, for each Service under policy Local, the nodes with a ready endpoint.
	Required []sets.Set[string]
	// Marked has, for each Service under policy Cluster with marked pods, the nodes with a ready one.
	Marked []sets.Set[string]
	// KubeVipOn are the nodes whose kube-vip has shown itself, although it has no pod there.
	KubeVipOn sets.Set[string]
	// BackedOff are the nodes that are passed over for this VIP alone.
	BackedOff map[string]Reason
	// FailedChecks are the nodes that fail the network check or the service check. They count only if some other node
	// is able: a node that fails a check may still serve some clients, which is better than no node.
	FailedChecks map[string]Reason
	// Silent overrides Node.Silent, where the Leases of its own namespace say otherwise.
	Silent map[string]bool
	// InterfaceIsKnown is set if some node has reported the Interface, so that one which has not lacks it.
	InterfaceIsKnown bool
	// NeedsAgent is set if nothing but an agent can bring it to a node.
	NeedsAgent bool
	// Pinned VIPs never leave an able node.
	Pinned bool
}

// Verdict is one node's standing for one VIP.
type Verdict struct {
	Node   string
	Able   bool
	Listed bool
	// Unwanted is set if the node is evacuating, cordoned or without a marked pod, and the preferred node is not.
	Unwanted bool
	Reason   Reason
}

// Decision is the answer for one VIP. It is immutable. With no able node, Preferred and Target are empty.
//
// It works a node's verdict out when asked, so that its size does not grow with the cluster's.
type Decision struct {
	// Preferred is the best able node.
	Preferred string
	// Target is where the VIP should be: Preferred, unless it is pinned and its holder is able.
	Target string

	ranker *ranker
	best   score
	// standby is the one that a spread group has chosen for the Target.
	standby string
}

// Decide places one VIP. The other VIPs of its spread group, if it has one, are on the nodes in others.
func Decide(nodes *Nodes, vip VIP, options Options, others ...string) Decision {
	var load []uint32
	if len(others) > 0 {
		load = make([]uint32, len(nodes.sorted))
	}
	for _, name := range others {
		if i, found := nodes.byName[name]; found {
			load[i]++
		}
	}
	r := newRanker(nodes, vip, options, load)
	r.moveTo(r.target())
	return r.decision()
}

// Of returns a node's verdict.
func (d Decision) Of(node string) Verdict {
	i, found := d.ranker.nodes.byName[node]
	if !found {
		return Verdict{Node: node, Reason: NodeGone}
	}
	s := d.ranker.score(i)
	verdict := Verdict{Node: node, Able: s[keyUnable] == 0, Listed: s[keyUnlisted] == 0}
	switch {
	case !verdict.Able:
		verdict.Reason = d.ranker.whyUnable(i)
	case node == d.Preferred:
		verdict.Reason = Chosen
	default:
		verdict.Reason = s.firstLoss(d.best)
		for _, key := range []int{keyEvacuating, keyMarked, keyCordoned} {
			verdict.Unwanted = verdict.Unwanted || s[key] > d.best[key]
		}
	}
	return verdict
}

// Ranking returns every node: the able ones, best first, and then the rest.
func (d Decision) Ranking() []Verdict {
	nodes := d.ranker.nodes.sorted
	scores := make([]score, len(nodes))
	for i := range nodes {
		scores[i] = d.ranker.score(i)
	}
	slices.SortFunc(scores, func(a, b score) int { return slices.Compare(a[:], b[:]) })
	ranking := make([]Verdict, len(nodes))
	for place, s := range scores {
		ranking[place] = d.Of(nodes[s[keyIndex]].Name)
	}
	return ranking
}

// Outranks reports whether a node is able, and ranks above another.
func (d Decision) Outranks(node, other string) bool {
	if !d.Of(node).Able {
		return false
	}
	j, found := d.ranker.nodes.byName[other]
	return !found || d.ranker.score(d.ranker.nodes.byName[node]).beats(d.ranker.score(j))
}

// Best returns up to count able nodes, best first, leaving some out.
func (d Decision) Best(count int, without ...string) []string {
	nodes := slices.Clone(without)
	for range count {
		best := d.ranker.name(d.ranker.best(nodes...))
		if best == "" {
			break
		}
		nodes = append(nodes, best)
	}
	return nodes[len(without):]
}

// TargetWithout is the target once node is ruled out, or "" if no other node is able.
func (d Decision) TargetWithout(node string) string {
	if d.Target != node {
		return d.Target
	}
	return d.ranker.name(d.ranker.best(node))
}

// Standby is the best able node apart from some. Unless the spread group has chosen one, it leaves the load aside,
// or else every move in the group would change every standby.
func (d Decision) Standby(without ...string) string {
	if d.standby != "" && slices.Equal(without, []string{d.Target}) {
		return d.standby
	}
	unloaded := *d.ranker
	unloaded.load = nil
	return unloaded.name(unloaded.best(without...))
}

// PlacesLike reports whether two decisions of a spread group have the same target and standby.
func (d Decision) PlacesLike(other Decision) bool {
	return d.Target == other.Target && d.standby == other.standby
}

// BrokenRule returns the first hard rule that forbids a node, or nil.
func (d Decision) BrokenRule(node string) *Rule {
	if i, found := d.ranker.nodes.byName[node]; found {
		return brokenRule(d.ranker.vip.Rules, &d.ranker.nodes.sorted[i])
	}
	return nil
}

// IsBarred reports whether nothing but the hard rules leaves the VIP without a node.
func (d Decision) IsBarred() bool {
	if d.Target != "" || len(d.ranker.vip.Rules) == 0 {
		return false
	}
	free := *d.ranker
	free.vip.Rules = nil
	return free.best() != nobody
}

// PassedOverFor returns a node from the earliest entry of the priority that comes before the one of node, or "".
func (d Decision) PassedOverFor(node string) string {
	r := d.ranker
	position := r.nodes.position(r.vip.Priority, r.nodes.byName[node])
	for _, entry := range r.vip.Priority[:min(position, len(r.vip.Priority))] {
		if selected := r.nodes.selectedBy(entry); len(selected) > 0 {
			return r.nodes.name(selected[0])
		}
	}
	return ""
}
