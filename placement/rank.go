package placement

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The keys of a score, most significant first. Lower is better.
const (
	keyUnable = iota
	keyEvacuating
	keyMoved
	keyUnlisted
	keyMarked
	keyCordoned
	keyPosition
	keyLoad
	keyHolder
	keyHash
	keyIndex
	keyCount
)

var lostOn = [keyCount]Reason{
	keyEvacuating: NodeEvacuating, keyMoved: ManualMove, keyUnlisted: NotListed, keyMarked: NoMarkedPod,
	keyCordoned: NodeCordoned, keyPosition: LowerPriority, keyLoad: SpreadFuller, keyHolder: NotHolder,
	keyHash: TieBreak, keyIndex: TieBreak,
}

type score [keyCount]uint32

// nobody loses to every able node, and to no other.
var nobody = score{keyUnable: 1}

func (s score) beats(other score) bool { return slices.Compare(s[:], other[:]) < 0 }

func (s score) firstLoss(winner score) Reason {
	key := 0
	for key < keyIndex && s[key] == winner[key] {
		key++
	}
	return lostOn[key]
}

// node returns the index of the node that has this score.
func (s score) node() int {
	if s == nobody {
		return noNode
	}
	return int(s[keyIndex])
}

const noNode = -1

// ranker scores the nodes for one VIP. Nodes go by their index in Nodes.sorted.
type ranker struct {
	nodes   *Nodes
	vip     VIP
	options Options
	seed    uint64
	// incumbent is the first holder that is able, and at is where the VIP stands while its spread group settles.
	incumbent, at int
	// dead is a node that is supposed to have failed.
	dead int
	// load counts the VIPs of the spread group on each node, this one included. It is nil without a group.
	load []uint32
}

func newRanker(nodes *Nodes, vip VIP, options Options, load []uint32) *ranker {
	r := &ranker{nodes, vip, options, xxhash.Sum64String(vip.Name), noNode, noNode, noNode, load}
	if len(vip.FailedChecks) > 0 && r.best() == nobody {
		r.vip.FailedChecks = nil
	}
	for _, holder := range vip.Holders {
		r.incumbent = r.ifAble(holder)
		if r.incumbent != noNode {
			break
		}
	}
	r.moveTo(r.incumbent)
	return r
}

func (r *ranker) ifAble(name string) int {
	if i, found := r.nodes.byName[name]; found && r.whyUnable(i) == "" {
		return i
	}
	return noNode
}

func (r *ranker) moveTo(node int) {
	if r.load != nil && r.at != noNode {
		r.load[r.at]--
	}
	r.at = node
	if r.load != nil && node != noNode {
		r.load[node]++
	}
}

func (r *ranker) whyUnable(i int) Reason {
	switch node := &r.nodes.sorted[i]; {
	case brokenRule(r.vip.Rules, node) != nil:
		return NotAllowed
	case !node.Ready, i == r.dead:
		return NodeNotReady
	case node.NetworkUnavailable:
		return NetworkUnavailable
	case node.KubeVipAbsent && !r.vip.KubeVipOn.Has(node.Name):
		return KubeVipAbsent
	case node.DownLinks.Has(r.vip.Interface),
		r.vip.InterfaceIsKnown && node.Links != nil && !node.Links.Has(r.vip.Interface):
		return LinkDown
	case missingFrom(r.vip.Required, node.Name) > 0:
		return NoReadyEndpoint
	case r.isSilent(node):
		return NodeSilent
	case r.vip.NeedsAgent && node.Links == nil:
		return AgentAbsent
	case r.vip.FailedChecks[node.Name] != "" && r.vip.BackedOff[node.Name] == "":
		return r.vip.FailedChecks[node.Name]
	default:
		return r.vip.BackedOff[node.Name]
	}
}

func (r *ranker) isSilent(node *Node) bool {
	silent, overridden := r.vip.Silent[node.Name]
	return silent || !overridden && node.Silent
}

func (r *ranker) score(i int) score { return r.scoreAt(i, r.nodes.position(r.vip.Priority, i)) }

func (r *ranker) scoreAt(i, position int) score {
	const goldenRatio = 0x9e3779b97f4a7c15 // carries every bit into the top half
	node := &r.nodes.sorted[i]
	return score{
		keyUnable:     oneIf(r.whyUnable(i) != ""),
		keyEvacuating: oneIf(node.Evacuating),
		keyMoved:      oneIf(r.vip.MovedTo != "" && r.vip.MovedTo != node.Name),
		keyUnlisted:   oneIf(position == unlisted),
		keyMarked:     missingFrom(r.vip.Marked, node.Name),
		keyCordoned:   oneIf(node.Cordoned && !r.options.IgnoreCordon),
		keyPosition:   uint32(position),
		keyLoad:       r.othersOn(i),
		// Staying beats returning to the incumbent, which beats any other node.
		keyHolder: oneIf(i != r.at) + oneIf(i != r.at && i != r.incumbent),
		keyHash:   uint32((r.seed ^ r.nodes.hashes[i]) * goldenRatio >> 32),
		keyIndex:  uint32(i),
	}
}

func (r *ranker) othersOn(i int) uint32 {
	if r.load == nil {
		return 0
	}
	return r.load[i] - oneIf(i == r.at)
}

// best returns the score of the best able node. It scores only nodes that could win, which at rest are a few.
func (r *ranker) best(without ...string) score {
	best := nobody
	consider := func(s score) {
		if s.beats(best) && !slices.Contains(without, r.name(s)) {
			best = s
		}
	}
	considerAll := func(names sets.Set[string]) {
		for name := range names {
			if i, found := r.nodes.byName[name]; found {
				consider(r.score(i))
			}
		}
	}
	if len(r.vip.Required) > 0 {
		considerAll(r.vip.Required[0])
		return best
	}
	for _, marked := range r.vip.Marked {
		considerAll(marked)
	}
	for _, i := range []int{r.at, r.ifAble(r.vip.MovedTo)} {
		if i != noNode {
			consider(r.score(i))
		}
	}
	// No node that is left can score better than floor.
	considerEntry := func(entry Entry, position int) {
		floor := score{
			keyUnlisted: oneIf(position == unlisted), keyMarked: uint32(len(r.vip.Marked)),
			keyMoved: oneIf(r.vip.MovedTo != ""), keyPosition: uint32(position), keyHolder: 1,
		}
		if !floor.beats(best) {
			return
		}
		for _, i := range r.nodes.selectedBy(entry) {
			floor[keyLoad] = r.othersOn(i)
			if floor.beats(best) {
				consider(r.scoreAt(i, position))
			}
		}
	}
	for position, entry := range r.vip.Priority {
		considerEntry(entry, position)
	}
	considerEntry(Entry{}, unlisted)
	return best
}

func (r *ranker) name(s score) string { return r.nodes.name(s.node()) }

func (r *ranker) target() int {
	if r.vip.Pinned && r.incumbent != noNode {
		return r.incumbent
	}
	return r.best().node()
}

func (r *ranker) decision() Decision {
	best := r.best()
	return Decision{Preferred: r.name(best), Target: r.nodes.name(r.at), ranker: r, best: best}
}

func missingFrom(nodeSets []sets.Set[string], node string) uint32 {
	var missing uint32
	for _, nodes := range nodeSets {
		missing += oneIf(!nodes.Has(node))
	}
	return missing
}

func oneIf(holds bool) uint32 {
	if holds {
		return 1
	}
	return 0
}
