//go:build linux

package main

import (
	"slices"
	"testing"
	"time"
)

const testedLength = 30 * time.Minute

func TestASeedAlwaysGivesTheSameSchedule(t *testing.T) {
	draw := func(seed uint64) string {
		return describeSchedule(drawSchedule(faultKinds, seed, testedLength, soakServices))
	}
	if first, again, other := draw(1), draw(1), draw(2); first != again || first == other {
		t.Errorf("seed 1 gave:\n%s\nthen:\n%s\nand seed 2:\n%s", first, again, other)
	}
}

func TestASchedulePlaysEveryKindAndAlwaysLeavesANode(t *testing.T) {
	for seed := range uint64(50) {
		schedule := drawSchedule(faultKinds, seed, testedLength, soakServices)
		kinds, mostAtOnce := map[string]bool{}, 0
		for _, f := range schedule {
			kinds[f.name] = true
			inForce := slices.DeleteFunc(slices.Clone(schedule), func(o fault) bool { return o.from > f.from || o.to < f.from })
			mostAtOnce = max(mostAtOnce, len(inForce))
			untouched := func(node string) bool {
				return !slices.ContainsFunc(inForce, func(o fault) bool { return o.node == node })
			}
			if !slices.ContainsFunc(nodeNames, untouched) {
				t.Errorf("seed %d strikes every node at %s: %v", seed, f.from, inForce)
			}
			if f.restarts && f.from > testedLength/3 && (f.node == "" || f.node == sparedNode) {
				t.Errorf("seed %d ends a spared process at %s: %s", seed, f.from, f)
			}
		}
		if len(kinds) != len(faultKinds) || mostAtOnce < 3 {
			t.Errorf("seed %d has %d of %d kinds, and at most %d at once", seed, len(kinds), len(faultKinds), mostAtOnce)
		}
	}
}

func TestAFightCountsOnlyWhileBothAgentsRun(t *testing.T) {
	start := time.Now()
	second := func(n int) time.Time { return start.Add(time.Duration(n) * time.Second) }
	h := &history{}
	h.setHolders(second(0), n3)
	h.setHolders(second(1), n3, n2)
	h.setHolders(second(8), n3, n2, n1)
	h.setHolders(second(9), n3, n2)
	h.setHolders(second(10), n2)
	s := &soak{
		trial:         &trial{window: span{second(0), second(20)}, samples: samples{}},
		agentAbsences: map[string][]span{n3: {{second(2), second(6)}}, n1: {{second(0), second(8)}}},
	}
	want := []mishap{{span{second(6), second(10)}, "web", "n2 and n3"}}
	if got := s.sampleFights(h, &service{name: "web"}); !slices.Equal(got, want) || s.samples.worst(longestFight) != 4 {
		t.Errorf("got %v and %v, want %v", got, s.samples, want)
	}
}

func TestGrowthIgnoresWarmingUpAndSpikesButNotALeak(t *testing.T) {
	flat := []float64{1, 5, 9, 10, 10, 10, 10, 10, 10, 10, 90, 10}
	leaking := []float64{10, 10, 10, 10, 10, 11, 12, 13, 14, 15, 15, 16}
	if got := growth(quarterMedians(flat)); got != 0 {
		t.Errorf("flat readings grow by %g%%", got)
	}
	if got := growth(quarterMedians(leaking)); got != 50 {
		t.Errorf("a leak grows by %g%%, want 50", got)
	}
}
