//go:build mutation

package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Each guard is cut out of the product's source through a build overlay, so the product needs no switch for it.
func TestTheSimulationNoticesAMissingGuard(t *testing.T) {
	// Few schedules call on these guards.
	needs := map[string]string{
		"the epoch":              "two nodes are partitioned",
		"the fence's timeout":    "agent is frozen;node dies",
		"the lifting of a fence": "agent is cut off;priorities are edited",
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
			"../../balancer/move/handover.go", "if !switchAt.After(f.Now.Add(writeSlack)) {", "if true {", "long overlap",
		},
		"the holder's probe": {
			"../../internal/liveness/probe.go", "return !answers[0] && slices", "return slices", "long overlap",
		},
		"the target's probe": {
			"../../balancer/move/failover.go", "case !checked:", "case !checked && kind == record.EarlyFailover:",
			"failover to a dead node",
		},
		"the epoch": {
			"../../internal/assignment/agents.go", "view.Assignment.Spec.Epoch + 1", "view.Assignment.Spec.Epoch",
			"misplaced",
		},
		"the yield": {
			"../../agent/decide/vip.go", "\t\tv.yielded = true\n", "", "rival agents",
		},
		"the fence's timeout": {
			"../../agent/network.go", "RenewInterval = 2 * time.Second", "RenewInterval = time.Hour", "silenced",
		},
		"the lifting of a fence": {
			"../../agent/decide/vip.go", "case !v.lifted:", "default:", "silenced",
		},
	} {
		t.Run(guard, func(t *testing.T) {
			path, err := filepath.Abs(mutant.file)
			if err != nil {
				t.Fatal(err)
			}
			source, err := os.ReadFile(path)
			if err != nil || strings.Count(string(source), mutant.old) != 1 {
				t.Fatalf("%s does not hold %q exactly once (%v)", mutant.file, mutant.old, err)
			}
			mutated, overlay := filepath.Join(t.TempDir(), "mutated.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: mutated}})
			cut := strings.Replace(string(source), mutant.old, mutant.new, 1)
			for name, content := range map[string]string{mutated: cut, overlay: string(replace)} {
				if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay,
				"-run", "^TestSchedules$", ".", "-schedules", "20000", "-faults", needs[guard],
				"-stop-at", mutant.violation).CombinedOutput()
			if err == nil || !strings.Contains(string(output), mutant.violation+": ") {
				t.Fatalf("no %q without it (%v):\n%.2000s", mutant.violation, err, output)
			}
		})
	}
}
