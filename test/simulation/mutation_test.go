//go:build mutation

package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const protocol = "../../agent/decide/"

// Each guard is cut out of the product's source through a build overlay, so the product needs no switch for it.
func TestTheSimulationNoticesAMissingGuard(t *testing.T) {
	// Few schedules call on these guards.
	needs := map[string]string{
		"the epoch":                 "two nodes are partitioned",
		"rule 4's pings":            "node dies",
		"rule 4's need of a signal": "two nodes are partitioned",
		"rule 5":                    "node dies",
		"the lasting fence":         "agent restarts",
		"following the pods":        "pod fails without a balancer",
	}
	for guard, mutant := range map[string]struct{ file, old, new, violation string }{
		"passing over a silent node": {
			"../../placement/rank.go", "case r.isSilent(node):", "case false:", "return to a dead node",
		},
		"the back-off after a failed pickup": {
			"../../placement/rank.go", "return r.vip.BackedOff[node.Name]", `return ""`, "unbounded moves",
		},
		"the clock restart": {
			"../../internal/liveness/tracker.go", "t.apiTroubleAt = t.Clock.Now()", "", "needless failover",
		},
		"the gate's time limit": {
			"../../webhook/denials.go", ">= window", ">= time.Hour+window", "worse than alone",
		},
		"the placeholder": {
			"../../balancer/move/handover.go", "if !switchAt.After(p.Now.Add(writeSlack)) {", "if true {", "long overlap",
		},
		"the holder's probe": {
			"../../internal/liveness/probe.go", "return !answers[0] && slices", "return slices", "long overlap",
		},
		"the target's probe": {
			"../../balancer/move/destination.go", "case !checked:", "case !checked && kind == record.EarlyFailover:",
			"failover to a dead node",
		},
		"the epoch": {
			"../../internal/assignment/agents.go", "view.Assignment.Spec.Epoch + 1", "view.Assignment.Spec.Epoch",
			"misplaced",
		},
		"rule 1": {protocol + "agent.go", "case v.term != before.term:", "case before.term == \"\":", "any"},
		"rule 2": {protocol + "active.go", "s.now.Add(wait)", "s.now.Add(wait + time.Hour)", "any"},
		"rule 3": {
			protocol + "claims.go", `a.become(now, v, Backup, claim.MAC, "another node announced it")`, "", "any",
		},
		"rule 4's pings":     {protocol + "backup.go", "case s.activeIsDead(v, pings):", "case false:", "broken promise"},
		"rule 4's questions": {protocol + "backup.go", "case s.activeIsMute(v):", "case false:", "down"},
		"rule 4's need of a signal": {
			protocol + "backup.go", "hasHeardIt := !v.claimedAt.IsZero()", "hasHeardIt := true\nv.claimedAt = v.since", "any",
		},
		"rule 5": {
			protocol + "agent.go", `a.become(now, v, Asking, active, "the agent has started")`,
			"_ = active\na.beginEpoch(now, v)", "any",
		},
		"following the pods": {protocol + "backup.go", "case s.activeLacksPods(v):", "case false:", "broken promise"},
		"the lasting fence": {
			"../../internal/record/agent.go", "AgentGrace = 15 * time.Second", "AgentGrace = 2 * time.Second", "any",
		},
	} {
		t.Run(guard, func(t *testing.T) {
			overlay := overlayThatReplaces(t, mutant.file, mutant.old, mutant.new)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay,
				"-run", "^TestSchedules$", ".", "-schedules", "20000", "-faults", needs[guard],
				"-stop-at", mutant.violation).CombinedOutput()
			if err == nil || !strings.Contains(string(output), strings.TrimPrefix(mutant.violation+": ", "any")) ||
				!strings.Contains(string(output), "replay with") {
				t.Fatalf("no %q without it (%v):\n%.2000s", mutant.violation, err, output)
			}
			// A schedule that fails with the guard too says nothing about it.
			for _, replay := range regexp.MustCompile(`-seed (\d+)`).FindAllStringSubmatch(string(output), -1) {
				control := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^TestSchedules$", "-seed", replay[1])
				if control.Run() == nil {
					t.Logf("seed %s fails without it", replay[1])
					return
				}
			}
			t.Fatalf("each schedule that fails without it fails with it too:\n%.2000s", output)
		})
	}
}

func overlayThatReplaces(t *testing.T, file, guard, replacement string) string {
	path, err := filepath.Abs(file)
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if err != nil || strings.Count(string(source), guard) != 1 {
		t.Fatalf("%s does not hold %q exactly once (%v)", file, guard, err)
	}
	mutated, overlay := filepath.Join(t.TempDir(), "mutated.go"), filepath.Join(t.TempDir(), "overlay.json")
	replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: mutated}})
	cut := strings.Replace(string(source), guard, replacement, 1)
	for name, content := range map[string]string{mutated: cut, overlay: string(replace)} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}
