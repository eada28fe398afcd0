package placement

import (
	"cmp"
	"slices"
	"strings"
)

// DecideSpread places the VIPs of one spread group together, and returns the decisions in the same order.
//
// Deciding one at a time would send every VIP of a failed node to the same emptiest node. Here each VIP in
// turn takes its best node given where the others will be, until none moves. That ends: a move either
// improves the VIP's own rank or lowers the sum of the squared loads.
func DecideSpread(nodes *Nodes, vips []VIP, options Options) []Decision {
	group := newSpread(nodes, vips, options)
	group.settle()
	// Many results are as even. Going on with the one that is under way keeps each VIP to one move.
	if underWay := newSpread(nodes, vips, options); underWay.resume() {
		underWay.settle()
		if underWay.moves() <= group.moves() {
			group = underWay
		}
	}

	decisions := make([]Decision, len(vips))
	standbys := group.standbys()
	for i, r := range group {
		decisions[i] = r.decision()
		decisions[i].standby = standbys[r]
	}
	return decisions
}

// spread has the rankers of one group, which share their load.
type spread []*ranker

func newSpread(nodes *Nodes, vips []VIP, options Options) spread {
	load, group := make([]uint32, len(nodes.sorted)), make(spread, len(vips))
	for i, vip := range vips {
		group[i] = newRanker(nodes, vip, options, load)
	}
	return group
}

// resume starts each VIP from where it is already going, and reports whether any is going anywhere.
func (s spread) resume() (underWay bool) {
	for _, r := range s {
		next := r.ifAble(r.vip.Planned)
		if standby := r.ifAble(r.vip.Standby); r.incumbent == noNode && standby != noNode {
			next = standby
		}
		if next != noNode && next != r.at {
			r.moveTo(next)
			underWay = true
		}
	}
	return underWay
}

func (s spread) moves() (count uint32) {
	for _, r := range s {
		count += oneIf(r.at != r.incumbent)
	}
	return count
}

func (s spread) settle() {
	order := slices.Clone(s)
	slices.SortFunc(order, func(a, b *ranker) int { return strings.Compare(a.vip.Name, b.vip.Name) })
	// VIPs that must move go first, so that they fill the gaps and the others can stay.
	for _, r := range order {
		if !r.mayStay() {
			r.moveTo(r.target())
		}
	}
	for order.takeTurns() {
	}
}

// takeTurns lets each VIP move, and reports whether any has. The fullest nodes give first, or a node could give so
// many that it had to be refilled. A VIP that is moving anyway goes before one that could stay.
func (s spread) takeTurns() (moved bool) {
	height, onNode := make(map[*ranker]int, len(s)), map[int]int{}
	for _, stays := range []bool{true, false} {
		for _, r := range slices.Backward(s) {
			if (r.at == r.incumbent) == stays {
				onNode[r.at]++
				height[r] = onNode[r.at]
			}
		}
	}
	order := slices.Clone(s)
	slices.SortStableFunc(order, func(a, b *ranker) int { return cmp.Compare(height[b], height[a]) })
	for _, r := range order {
		if target := r.target(); target != r.at {
			r.moveTo(target)
			moved = true
		}
	}
	return moved
}

// standbys settles each node's VIPs as if that had died, so that their takeovers leave the group even.
func (s spread) standbys() map[*ranker]string {
	byNode, chosen := map[int]spread{}, make(map[*ranker]string, len(s))
	for _, r := range s {
		if r.at != noNode {
			byNode[r.at] = append(byNode[r.at], r)
		}
	}
	for dead, held := range byNode {
		orphans := make(spread, len(held))
		for i, r := range held {
			orphan := *r
			orphan.dead, orphan.vip.Pinned, orphan.at = dead, false, noNode
			orphan.incumbent = orphan.ifAble(r.vip.Standby)
			orphan.moveTo(orphan.incumbent)
			orphans[i] = &orphan
		}
		orphans.settle()
		for i, orphan := range orphans {
			chosen[held[i]] = orphan.nodes.name(orphan.at)
			orphan.moveTo(noNode)
		}
	}
	return chosen
}

// mayStay reports whether the VIP stands on a node from which only the load could displace it.
func (r ranker) mayStay() bool {
	r.load = nil
	return r.at != noNode && r.best().node() == r.at
}
