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
	contests := make([]*contest, len(vips))
	load := map[string]uint32{}
	turns := make([]int, len(vips))
	for i, vip := range vips {
		contests[i], turns[i] = newContest(nodes, vip, options), i
		load[contests[i].at]++
	}
	// VIPs that must move go first, so that they fill the gaps and the others can stay.
	mustMove := make([]bool, len(vips))
	for i, c := range contests {
		mustMove[i] = c.outranked()
	}
	slices.SortFunc(turns, func(a, b int) int {
		return cmp.Or(cmp.Compare(rank(mustMove[b]), rank(mustMove[a])), strings.Compare(vips[a].Name, vips[b].Name))
	})

	for moved := true; moved; {
		moved = false
		for _, turn := range turns {
			c := contests[turn]
			c.weigh(load)
			if target := c.target(); target != c.at {
				load[c.at]--
				load[target]++
				c.at, moved = target, true
			}
		}
	}

	decisions := make([]Decision, len(vips))
	for i, c := range contests {
		decisions[i] = c.decision()
	}
	return decisions
}

// outranked reports whether the VIP has no able holder, or one that loses whatever the loads are.
func (c *contest) outranked() bool {
	i := slices.IndexFunc(c.candidates, func(candidate candidate) bool { return candidate.node == c.incumbent })
	return i < 0 || slices.ContainsFunc(c.candidates, func(other candidate) bool {
		return slices.Compare(other.keys[:keyLoad], c.candidates[i].keys[:keyLoad]) < 0
	})
}
