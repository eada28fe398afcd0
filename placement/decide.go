package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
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
	// Holders are the nodes that hold its Leases now, the oldest Service's first.
	Holders []string
	// Required has, for each Service under policy Local, the nodes with a ready endpoint.
	Required []sets.Set[string]
	// Marked has, for each Service under policy Cluster with marked pods, the nodes with a ready one.
	Marked []sets.Set[string]
	// KubeVipOn are the nodes whose kube-vip has shown itself, although it has no pod there.
	KubeVipOn sets.Set[string]
	// Benched are the nodes that are out of the running for this VIP alone.
	Benched map[string]Reason
	// Shared VIPs never leave an able node, because kube-vip would leave the address behind on it.
	Shared bool
}

// Verdict is one node's standing for one VIP.
type Verdict struct {
	Node   string
	Able   bool
	Listed bool
	// Unwanted is set if the node is evacuating, cordoned or without a marked pod, and the preferred node is not.
	Unwanted bool
	// Position is the index of the first entry of the priority that stands for the node, if it is listed.
	Position uint16
	Reason   Reason
}

// Decision is the answer for one VIP. With no able node, Preferred and Target are empty.
type Decision struct {
	// Preferred is the best able node.
	Preferred string
	// Target is where the VIP should be: Preferred, unless it is shared and its holder is able.
	Target string
	// Ranking has every node: the able ones, best first, and then the rest.
	Ranking []Verdict
}

// Of returns a node's verdict.
func (d Decision) Of(node string) Verdict {
	if i := d.index(node); i < len(d.Ranking) {
		return d.Ranking[i]
	}
	return Verdict{Node: node, Reason: NodeGone}
}

// Above returns the able nodes that rank above node, best first.
func (d Decision) Above(node string) []string {
	var better []string
	for _, verdict := range d.Ranking[:d.index(node)] {
		if verdict.Able {
			better = append(better, verdict.Node)
		}
	}
	return better
}

// TargetWithout is the target once node is ruled out, or "" if no other node is able.
func (d Decision) TargetWithout(node string) string {
	if d.Target != node {
		return d.Target
	}
	for _, verdict := range d.Ranking {
		if verdict.Able && verdict.Node != node {
			return verdict.Node
		}
	}
	return ""
}

func (d Decision) index(node string) int {
	if i := slices.IndexFunc(d.Ranking, func(v Verdict) bool { return v.Node == node }); i >= 0 {
		return i
	}
	return len(d.Ranking)
}

// Decide places a VIP that belongs to no spread group.
func Decide(nodes *Nodes, vip VIP, options Options) Decision {
	return DecideSpread(nodes, []VIP{vip}, options)[0]
}

// The keys of a ranking, most significant first. Lower is better.
const (
	keyUnable = iota
	keyEvacuating
	keyUnlisted
	keyMarked
	keyCordoned
	keyPosition
	keyLoad
	keyHolder
	keyHash
	keyCount
)

var lostOn = [keyCount]Reason{
	keyEvacuating: NodeEvacuating, keyUnlisted: NotListed, keyMarked: NoMarkedPod, keyCordoned: NodeCordoned,
	keyPosition: LowerPriority, keyLoad: SpreadFuller, keyHolder: NotHolder, keyHash: TieBreak,
}

type candidate struct {
	node   string
	unable Reason
	keys   [keyCount]uint32
}

func compareCandidates(a, b candidate) int {
	return cmp.Or(slices.Compare(a.keys[:], b.keys[:]), strings.Compare(a.node, b.node))
}

// contest is one VIP's candidates, and the node that it stands on while a spread group settles.
type contest struct {
	candidates []candidate
	// incumbent is the first holder that is able.
	incumbent string
	at        string
	shared    bool
}

func newContest(nodes *Nodes, vip VIP, options Options) *contest {
	c := &contest{shared: vip.Shared, candidates: make([]candidate, len(nodes.sorted))}
	for i, position := range nodes.positions(vip.Priority) {
		node := nodes.sorted[i]
		unable := whyUnable(node, vip)
		c.candidates[i] = candidate{node: node.Name, unable: unable, keys: [keyCount]uint32{
			keyUnable:     rank(unable != ""),
			keyEvacuating: rank(node.Evacuating),
			keyUnlisted:   rank(position == unlisted),
			keyMarked:     missingFrom(vip.Marked, node.Name),
			keyCordoned:   rank(node.Cordoned && !options.IgnoreCordon),
			keyPosition:   uint32(position),
			keyHash:       uint32(xxhash.Sum64String(vip.Name + " " + node.Name)),
		}}
	}
	for _, holder := range vip.Holders {
		if i, found := nodes.byName[holder]; found && c.candidates[i].unable == "" {
			c.incumbent, c.at = holder, holder
			break
		}
	}
	return c
}

func whyUnable(node Node, vip VIP) Reason {
	switch {
	case !node.Ready:
		return NodeNotReady
	case node.NetworkUnavailable:
		return NetworkUnavailable
	case node.KubeVipAbsent && !vip.KubeVipOn.Has(node.Name):
		return KubeVipAbsent
	case missingFrom(vip.Required, node.Name) > 0:
		return NoReadyEndpoint
	case node.Benched:
		return NodeSilent
	}
	return vip.Benched[node.Name]
}

// weigh fills in the keys that depend on where this VIP and the others of its group stand.
func (c *contest) weigh(load map[string]uint32) {
	for i := range c.candidates {
		candidate := &c.candidates[i]
		here := candidate.node == c.at
		candidate.keys[keyLoad] = load[candidate.node] - rank(here)
		// Staying beats returning to the incumbent, which beats any other node.
		candidate.keys[keyHolder] = rank(!here) + rank(!here && candidate.node != c.incumbent)
	}
}

func (c *contest) target() string {
	if c.shared && c.incumbent != "" {
		return c.incumbent
	}
	if len(c.candidates) == 0 {
		return ""
	}
	if best := slices.MinFunc(c.candidates, compareCandidates); best.unable == "" {
		return best.node
	}
	return ""
}

func (c *contest) decision() Decision {
	slices.SortFunc(c.candidates, compareCandidates)
	decision := Decision{Target: c.at, Ranking: make([]Verdict, len(c.candidates))}
	for i, candidate := range c.candidates {
		verdict := Verdict{Node: candidate.node, Able: candidate.unable == "", Listed: candidate.keys[keyUnlisted] == 0, Position: uint16(candidate.keys[keyPosition])}
		switch {
		case !verdict.Able:
			verdict.Reason = candidate.unable
		case i == 0:
			verdict.Reason, decision.Preferred = Chosen, candidate.node
		default:
			verdict.Reason = firstLoss(candidate, c.candidates[0])
			for _, key := range []int{keyEvacuating, keyMarked, keyCordoned} {
				verdict.Unwanted = verdict.Unwanted || candidate.keys[key] > c.candidates[0].keys[key]
			}
		}
		decision.Ranking[i] = verdict
	}
	return decision
}

func firstLoss(loser, winner candidate) Reason {
	for key := range keyCount {
		if loser.keys[key] != winner.keys[key] {
			return lostOn[key]
		}
	}
	return TieBreak
}

func missingFrom(nodeSets []sets.Set[string], node string) uint32 {
	var missing uint32
	for _, nodes := range nodeSets {
		missing += rank(!nodes.Has(node))
	}
	return missing
}

func rank(worse bool) uint32 {
	if worse {
		return 1
	}
	return 0
}
