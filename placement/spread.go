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
	load := make([]uint32, len(nodes.sorted))
	rankers, order, mayStay := make([]*ranker, len(vips)), make([]int, len(vips)), make([]uint32, len(vips))
	for i, vip := range vips {
		rankers[i], order[i] = newRanker(nodes, vip, options, load), i
		mayStay[i] = oneIf(rankers[i].mayStay())
	}
	// VIPs that must move go first, so that they fill the gaps and the others can stay.
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(mayStay[a], mayStay[b]), strings.Compare(vips[a].Name, vips[b].Name))
	})
	for moved := true; moved; {
		moved = false
		for _, i := range order {
			if r, target := rankers[i], rankers[i].target(); target != r.at {
				r.moveTo(target)
				moved = true
			}
		}
	}
	decisions := make([]Decision, len(vips))
	for i, r := range rankers {
		decisions[i] = r.decision()
	}
	return decisions
}

// mayStay reports whether the VIP has an able holder that only the load could displace.
func (r ranker) mayStay() bool {
	r.load = nil
	return r.incumbent != noNode && r.best().node() == r.incumbent
}
