package placement

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
)

// TestMain fixes the seed, so that a run can be repeated. -rapid.seed=0 draws a new one.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var names = []string{"a", "b", "c", "d", "e.example.com"}

func drawNodes(t *rapid.T) []Node {
	rarely := rapid.SampledFrom([]bool{false, false, false, false, false, false, true})
	var nodes []Node
	for _, name := range names[:rapid.IntRange(0, len(names)).Draw(t, "nodes")] {
		nodes = append(nodes, Node{
			Name: name, Labels: map[string]string{"zone": rapid.SampledFrom([]string{"x", "y"}).Draw(t, "zone")},
			Ready: !rarely.Draw(t, "down"), NetworkUnavailable: rarely.Draw(t, "network"), Cordoned: rarely.Draw(t, "cordoned"),
			Evacuating: rarely.Draw(t, "evacuating"), Silent: rarely.Draw(t, "silent"), KubeVipAbsent: rarely.Draw(t, "absent"),
		})
	}
	return nodes
}

func drawVIPs(t *rapid.T) []VIP {
	name := rapid.SampledFrom(names)
	nodeSets := rapid.SliceOfN(rapid.Map(rapid.SliceOfN(name, 0, 8),
		func(n []string) sets.Set[string] { return sets.New(n...) }), 0, 2)
	priority := rapid.SampledFrom([]string{"*", "zone=x, *", "zone=y", "a, b, c", "e, zone=x, d", "missing, c, *"})
	vips := make([]VIP, rapid.IntRange(1, 12).Draw(t, "vips"))
	for i := range vips {
		vips[i] = VIP{
			Name: fmt.Sprint("vip-", i), Priority: mustParse(priority.Draw(t, "priority")),
			Holders:  rapid.SliceOfN(name, 0, 2).Draw(t, "holders"),
			Required: nodeSets.Draw(t, "required"), Marked: nodeSets.Draw(t, "marked"),
			Planned: name.Draw(t, "planned"), Standby: name.Draw(t, "standby"),
			MovedTo:   rapid.SampledFrom([]string{"", "", "", "a", "d", "missing"}).Draw(t, "moved"),
			Rules:     rapid.SampledFrom([][]Rule{nil, nil, required("zone=x")}).Draw(t, "rules"),
			Pinned:    rapid.IntRange(0, 5).Draw(t, "shared") == 5,
			BackedOff: rapid.MapOfN(name, rapid.Just(FailedPickup), 0, 1).Draw(t, "backed off"),
		}
	}
	return vips
}

func decideByName(nodes []Node, vips []VIP) map[string]Decision {
	decisions := map[string]Decision{}
	for i, decision := range DecideSpread(NewNodes(nodes), vips, Options{}) {
		decisions[vips[i].Name] = decision
	}
	return decisions
}

func TestInputOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, vips := drawNodes(t), drawVIPs(t)
		shuffled := decideByName(rapid.Permutation(nodes).Draw(t, "node order"), rapid.Permutation(vips).Draw(t, "vip order"))
		if diff := cmp.Diff(decideByName(nodes, vips), shuffled, cmp.Transformer("ranking", Decision.Ranking)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTheChoiceIsAlwaysAble(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, vips := drawNodes(t), drawVIPs(t)
		decisions := decideByName(nodes, vips)
		for _, vip := range vips {
			able := sets.New[string]()
			for _, n := range nodes {
				lacksEndpoint := slices.ContainsFunc(vip.Required, func(ready sets.Set[string]) bool { return !ready.Has(n.Name) })
				if n.Ready && !n.NetworkUnavailable && !n.Silent && !n.KubeVipAbsent && !lacksEndpoint &&
					vip.BackedOff[n.Name] == "" && (vip.Rules == nil || n.Labels["zone"] == "x") {
					able.Insert(n.Name)
				}
			}
			decision := decisions[vip.Name]
			for _, choice := range []string{decision.Target, decision.Preferred} {
				if !able.Has(choice) && (choice != "" || able.Len() > 0) {
					t.Fatalf("%s went to %q; able are %v", vip.Name, choice, sets.List(able))
				}
			}
			if standby := decision.Standby(decision.Target); able.Len() > 1 && !able.Has(standby) ||
				standby != "" && standby == decision.Target {
				t.Fatalf("%s on %q has the standby %q; able are %v", vip.Name, decision.Target, standby, sets.List(able))
			}
			if !vip.Pinned && decision.Target != decision.Preferred {
				t.Fatalf("%s went to %q although %q is preferred", vip.Name, decision.Target, decision.Preferred)
			}
			for _, verdict := range decision.Ranking() {
				if verdict.Able != able.Has(verdict.Node) || verdict.Reason == "" ||
					(verdict.Reason == Chosen) != (verdict.Node == decision.Preferred) {
					t.Fatalf("%s: wrong verdict %+v", vip.Name, verdict)
				}
			}
		}
	})
}

// The search for the best nodes skips most of them. Ranking scores them all.
func TestTheSearchAgreesWithTheWholeRanking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, vips := drawNodes(t), drawVIPs(t)
		decisions := decideByName(nodes, vips)
		decisions["alone"] = Decide(NewNodes(nodes), vips[0], Options{})
		for name, decision := range decisions {
			var able []string
			for _, verdict := range decision.Ranking() {
				if verdict.Able {
					able = append(able, verdict.Node)
				}
			}
			if best := decision.Best(len(names)); !slices.Equal(best, able) {
				t.Fatalf("%s: found %v, and the ranking is %v", name, best, able)
			}
			for i := 1; i < len(able); i++ {
				if !decision.Outranks(able[i-1], able[i]) || decision.Outranks(able[i], able[i-1]) {
					t.Fatalf("%s: Outranks disagrees with the ranking %v", name, able)
				}
			}
		}
	})
}

func TestDecidingAgainChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, vips := drawNodes(t), drawVIPs(t)
		first := decideByName(nodes, vips)
		for i := range vips {
			vips[i].Holders, vips[i].Planned = []string{first[vips[i].Name].Target}, first[vips[i].Name].Target
		}
		for name, again := range decideByName(nodes, vips) {
			if again.Target != first[name].Target {
				t.Fatalf("%s went to %q and then to %q", name, first[name].Target, again.Target)
			}
		}
	})
}

// Moves land one at a time and in any order, with a new decision after each.
func TestSpreadConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := readyNodes(names[:rapid.IntRange(1, len(names)).Draw(t, "nodes")]...)
		vips := make([]VIP, rapid.IntRange(1, 20).Draw(t, "vips"))
		for i := range vips {
			vips[i] = VIP{Name: fmt.Sprint("vip-", i), Priority: mustParse("*"),
				Holders: []string{rapid.SampledFrom(names).Draw(t, "holder")}}
		}
		for moves := 0; ; moves++ {
			decisions := decideByName(nodes, vips)
			due := slices.DeleteFunc(slices.Clone(vips),
				func(vip VIP) bool { return decisions[vip.Name].Target == vip.Holders[0] })
			if len(due) == 0 {
				break
			}
			if moves == len(vips) {
				t.Fatalf("%d VIPs have not settled after as many moves", moves)
			}
			vip := rapid.SampledFrom(due).Draw(t, "mover")
			vip.Holders[0] = decisions[vip.Name].Target
		}
		load := map[string]int{}
		for _, node := range nodes {
			load[node.Name] = 0
		}
		for _, vip := range vips {
			load[vip.Holders[0]]++
		}
		if loads := slices.Collect(maps.Values(load)); len(load) != len(nodes) || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("uneven: %v", load)
		}
	})
}
