package placement

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func drawEqualVIPs(t *rapid.T) ([]Node, []VIP) {
	nodes := readyNodes(names[:rapid.IntRange(2, len(names)).Draw(t, "nodes")]...)
	vips := make([]VIP, rapid.IntRange(1, 40).Draw(t, "vips"))
	for i := range vips {
		holder := rapid.SampledFrom(nodes).Draw(t, "holder").Name
		vips[i] = VIP{Name: fmt.Sprint("vip-", i), Priority: mustParse("*"), Holders: []string{holder}}
	}
	return nodes, vips
}

func loadsOf(nodes []Node, vips []VIP) (loads []int) {
	for _, node := range nodes {
		loads = append(loads,
			len(slices.DeleteFunc(slices.Clone(vips), func(v VIP) bool { return v.Holders[0] != node.Name })))
	}
	return slices.Sorted(slices.Values(loads))
}

// Moves land one at a time and in any order, with a new decision after each.
func TestEveningOutTakesTheFewestMovesAndKeepsToItsFirstPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, vips := drawEqualVIPs(t)
		fewest := 0
		for i, load := range loadsOf(nodes, vips) {
			fewest += max(load-(len(vips)+i)/len(nodes), 0)
		}
		first := decideByName(nodes, vips)
		for i := range vips {
			vips[i].Planned = first[vips[i].Name].Target
		}
		due := slices.DeleteFunc(slices.Clone(vips), func(vip VIP) bool { return vip.Planned == vip.Holders[0] })
		if len(due) != fewest {
			t.Fatalf("%d moves from the loads %v, where %d would do", len(due), loadsOf(nodes, vips), fewest)
		}
		for _, mover := range rapid.Permutation(due).Draw(t, "order") {
			mover.Holders[0] = mover.Planned
			for name, again := range decideByName(nodes, vips) {
				if again.Target != first[name].Target {
					t.Fatalf("%s was to go to %s, and then to %s", name, first[name].Target, again.Target)
				}
			}
		}
	})
}

func TestTakeoversLeaveASpreadGroupEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, vips := drawEqualVIPs(t)
		decisions := decideByName(nodes, vips)
		for i, vip := range vips {
			decision := decisions[vip.Name]
			vips[i].Holders, vips[i].Standby = []string{decision.Target}, decision.Standby(decision.Target)
		}
		for name, again := range decideByName(nodes, vips) {
			if !again.PlacesLike(decisions[name]) {
				t.Fatalf("deciding again changes the node or the standby of %s", name)
			}
		}

		nodes[0].Ready = false
		decisions = decideByName(nodes, vips)
		for _, vip := range vips {
			if vip.Holders[0] == nodes[0].Name {
				vip.Holders[0] = vip.Standby
			}
			if target := decisions[vip.Name].Target; target != vip.Holders[0] {
				t.Fatalf("%s is on %s after the takeovers, and is to go to %s", vip.Name, vip.Holders[0], target)
			}
		}
		if loads := loadsOf(nodes[1:], vips); loads[len(loads)-1]-loads[0] > 1 {
			t.Fatalf("uneven: %v", loads)
		}
	})
}
