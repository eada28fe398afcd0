package placement

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
)

func mustParse(text string) Priority {
	priority, problems := ParsePriority(text)
	if len(problems) > 0 {
		panic(problems[0])
	}
	return priority
}

func readyNodes(names ...string) []Node {
	var nodes []Node
	for _, name := range names {
		nodes = append(nodes, Node{Name: name, Ready: true})
	}
	return nodes
}

func on(nodes ...string) []sets.Set[string] { return []sets.Set[string]{sets.New(nodes...)} }

func TestRanking(t *testing.T) {
	tests := map[string]struct {
		edit    func(a, b, c *Node, vip *VIP, options *Options)
		target  string
		reasons [3]Reason
	}{
		"by position": {func(_, _, _ *Node, _ *VIP, _ *Options) {}, "a", [3]Reason{Chosen, LowerPriority, LowerPriority}},
		"not ready or without network": {func(a, b, _ *Node, _ *VIP, _ *Options) {
			a.Ready, b.NetworkUnavailable = false, true
		},
			"c", [3]Reason{NodeNotReady, NetworkUnavailable, Chosen}},
		"silent or without kube-vip": {func(a, b, _ *Node, _ *VIP, _ *Options) { a.Silent, b.KubeVipAbsent = true, true },
			"c", [3]Reason{NodeSilent, KubeVipAbsent, Chosen}},
		"failed checks": {func(_, _, _ *Node, v *VIP, _ *Options) {
			v.Holders, v.FailedChecks = []string{"a"}, map[string]Reason{"a": NotServing, "b": NetworkUnreachable}
		}, "c", [3]Reason{NotServing, NetworkUnreachable, Chosen}},
		"a node that fails a check beats none": {func(_, _, _ *Node, v *VIP, _ *Options) {
			v.Required, v.FailedChecks = on("b"), map[string]Reason{"b": NetworkUnreachable}
		}, "b", [3]Reason{NoReadyEndpoint, Chosen, NoReadyEndpoint}},
		"no able node": {func(_, _, _ *Node, v *VIP, _ *Options) {
			v.Required, v.BackedOff = on("b"), map[string]Reason{"b": FailedPickup}
		}, "", [3]Reason{NoReadyEndpoint, FailedPickup, NoReadyEndpoint}},
		"an unlisted node beats an evacuating one": {func(a, _, c *Node, v *VIP, _ *Options) {
			a.Evacuating, c.Ready, v.Priority = true, false, mustParse("a")
		}, "b", [3]Reason{NodeEvacuating, Chosen, NodeNotReady}},
		"an evacuating node beats none": {func(a, _, _ *Node, v *VIP, _ *Options) {
			a.Evacuating, v.Required = true, on("a")
		},
			"a", [3]Reason{Chosen, NoReadyEndpoint, NoReadyEndpoint}},
		"being listed beats having the pod": {func(_, _, _ *Node, v *VIP, _ *Options) {
			v.Priority, v.Marked = mustParse("a, b"), on("c")
		},
			"a", [3]Reason{Chosen, LowerPriority, NotListed}},
		"having the pod beats not being cordoned": {func(_, b, _ *Node, v *VIP, _ *Options) {
			b.Cordoned, v.Marked = true, on("b")
		},
			"b", [3]Reason{NoMarkedPod, Chosen, NoMarkedPod}},
		"a cordon beats position": {func(a, _, _ *Node, _ *VIP, _ *Options) { a.Cordoned = true }, "b",
			[3]Reason{NodeCordoned, Chosen, LowerPriority}},
		"a cordon can be ignored": {func(a, _, _ *Node, _ *VIP, o *Options) { a.Cordoned, o.IgnoreCordon = true, true },
			"a", [3]Reason{Chosen, LowerPriority, LowerPriority}},
		"the holder wins among equals": {func(_, b, c *Node, v *VIP, _ *Options) {
			b.Labels, c.Labels = map[string]string{"edge": ""}, map[string]string{"edge": ""}
			v.Priority, v.Holders = mustParse("edge=, *"), []string{"c"}
		}, "c", [3]Reason{LowerPriority, NotHolder, Chosen}},
		"a shared VIP needs a node that suits all": {func(_, _, _ *Node, v *VIP, _ *Options) {
			v.Pinned, v.Holders, v.Required = true, []string{"a"}, append(on("a", "c"), on("b", "c")...)
		}, "c", [3]Reason{NoReadyEndpoint, NoReadyEndpoint, Chosen}},
		"a shared VIP stays on an able holder": {func(_, _, _ *Node, v *VIP, _ *Options) {
			v.Pinned, v.Holders = true, []string{"gone", "b"}
		},
			"b", [3]Reason{Chosen, LowerPriority, LowerPriority}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			nodes, vip, options := readyNodes("a", "b", "c"), VIP{Name: "web", Priority: mustParse("a, b, c")}, Options{}
			test.edit(&nodes[0], &nodes[1], &nodes[2], &vip, &options)
			decision := Decide(NewNodes(nodes), vip, options)
			reasons := [3]Reason{decision.Of("a").Reason, decision.Of("b").Reason, decision.Of("c").Reason}
			if decision.Target != test.target || reasons != test.reasons {
				t.Errorf("got %q %v, want %q %v", decision.Target, reasons, test.target, test.reasons)
			}
		})
	}
}

func TestBeingUnlistedDoesNotHideACordon(t *testing.T) {
	nodes := readyNodes("a", "b", "c")
	nodes[1].Cordoned = true
	decision := Decide(NewNodes(nodes), VIP{Priority: mustParse("a")}, Options{})
	if b, c := decision.Of("b"), decision.Of("c"); b.Reason != NotListed || !b.Unwanted || c.Unwanted {
		t.Errorf("got %+v and %+v", b, c)
	}
}

func TestShortNames(t *testing.T) {
	nodes := NewNodes(readyNodes("a", "a.example.com", "b.example.com", "bb.example.com", "c.east", "c.west"))
	for name, want := range map[string]string{"a": "a", "b": "b.example.com", "b.example": "b.example.com", "c": "",
		"b.ex": ""} {
		if got := nodes.Resolve(name); got != want {
			t.Errorf("%q resolved to %q, want %q", name, got, want)
		}
	}
	want := []string{`"c" could be "c.east" or "c.west": write the full name`,
		`there is no node "bbb": did you mean "bb"?`, `no node has the label "zone=x"`}
	if diff := cmp.Diff(want, nodes.WhyUnmatched(mustParse("a, c, bbb, zone=x, *"))); diff != "" {
		t.Error(diff)
	}
}

func TestAFailedNodesVIPsFillTheGapsAndNoOtherMoves(t *testing.T) {
	nodes := readyNodes("a", "b", "c")
	nodes[2].Ready = false
	var vips []VIP
	for i, holder := range []string{"a", "a", "a", "a", "b", "c", "c", "c"} {
		vips = append(vips, VIP{Name: fmt.Sprint(i), Priority: mustParse("*"), Holders: []string{holder}})
	}
	var targets []string
	for _, decision := range DecideSpread(NewNodes(nodes), vips, Options{}) {
		targets = append(targets, decision.Target)
	}
	if diff := cmp.Diff([]string{"a", "a", "a", "a", "b", "b", "b", "b"}, targets); diff != "" {
		t.Error(diff)
	}
}

func TestTheTieBreakFavoursNoNode(t *testing.T) {
	nodes, won := NewNodes(readyNodes("n1", "n2", "n3")), map[string]int{}
	for i := range 900 {
		won[Decide(nodes, VIP{Name: fmt.Sprint("default/web-", i), Priority: mustParse("*")}, Options{}).Target]++
	}
	for node := range nodes.All() {
		if won[node.Name] < 200 {
			t.Errorf("wins: %v", won)
		}
	}
}
