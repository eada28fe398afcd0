package simulation

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
)

// storedSchedule stays the same schedule when kinds of fault are added, as a seed does not. Seed gives only the
// latencies and kube-vip's waits.
type storedSchedule struct {
	Seed            uint64
	Timings         kubevip.Timings
	Policy          corev1.ServiceExternalTrafficPolicy
	Failback, Image string
	Skews           [mostNodes]time.Duration
	Agents          agentSetup
	ARPRate         float64

	Nodes, Preferred, OddNode                                                         int
	Spread, EarlyFailover, NeverCompetesAgain, SamePriority, Stock, Gateway, HardRule bool
	Shared                                                                            bool

	Faults []storedFault
}

type storedFault struct {
	Kind        string
	Node, Count int
	At, Lasts   time.Duration
}

func (s schedule) store() string {
	stored := storedSchedule{
		Seed: s.seed, Timings: s.timings, Policy: s.policy, Failback: s.failback, Image: s.image, Skews: s.skews,
		Agents: s.agents, ARPRate: s.arpRate, Nodes: s.nodeCount, Preferred: s.preferred, OddNode: s.oddNode,
		Spread: s.spread, EarlyFailover: s.earlyFailover, NeverCompetesAgain: s.neverCompetesAgain,
		SamePriority: s.samePriority, Stock: s.stock, Gateway: s.hasGateway, HardRule: s.hasHardRule, Shared: s.shared,
	}
	for _, f := range s.faults {
		stored.Faults = append(stored.Faults, storedFault{f.kind.name, f.node, f.count, f.at, f.lasts})
	}
	text, _ := json.Marshal(stored) // it holds nothing that can fail to encode
	return string(text)
}

func loadSchedule(t *testing.T, path string) schedule {
	var in storedSchedule
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &in)
	}
	if err != nil {
		t.Fatal(err)
	}
	s := schedule{seed: in.Seed, setup: setup{
		timings: in.Timings, policy: in.Policy, failback: in.Failback, image: in.Image, skews: in.Skews,
		agents: in.Agents, arpRate: in.ARPRate, nodeCount: in.Nodes, preferred: in.Preferred, oddNode: in.OddNode,
		spread: in.Spread, earlyFailover: in.EarlyFailover, neverCompetesAgain: in.NeverCompetesAgain,
		samePriority: in.SamePriority, stock: in.Stock, hasGateway: in.Gateway, hasHardRule: in.HardRule,
		shared: in.Shared,
	}}
	for _, f := range in.Faults {
		i := slices.IndexFunc(allFaults, func(kind faultKind) bool { return kind.name == f.Kind })
		if i < 0 {
			t.Fatalf("%s has the unknown fault %q", path, f.Kind)
		}
		s.faults = append(s.faults, fault{kind: &allFaults[i], node: f.Node, count: f.Count, at: f.At, lasts: f.Lasts})
	}
	return s
}

// Each of these has once failed, and is too rare for the default run to meet.
func TestStoredSchedules(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatal("no schedules:", err)
	}
	for _, path := range paths {
		if violations := judge(loadSchedule(t, path), false).ours.violations; len(violations) > 0 {
			t.Errorf("%s: %s", path, strings.Join(violations, "; "))
		}
	}
}
