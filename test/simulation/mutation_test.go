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
	for guard, mutant := range map[string]struct{ file, old, new, violation string }{
		"a node's bench": {
			"../../placement/decide.go", "case node.Benched:", "case false:", "return to a dead node",
		},
		"a Lease's bench": {
			"../../placement/decide.go", "return vip.Benched[node.Name]", `return ""`, "unbounded moves",
		},
		"the clock restart": {
			"../../balancer/balancer.go", "b.lastDoubt = b.Clock.Now()", "", "needless failover",
		},
		"the gate's time limit": {
			"../../webhook/gate.go", ">= pickupWindow(", ">= time.Hour+pickupWindow(", "worse than alone",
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
			for name, content := range map[string]string{mutated: strings.Replace(string(source), mutant.old, mutant.new, 1), overlay: string(replace)} {
				if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestSchedules$", ".").CombinedOutput()
			caught := strings.Count(string(output), mutant.violation+": ")
			if err == nil || caught == 0 {
				t.Fatalf("no %q without it (%v):\n%.2000s", mutant.violation, err, output)
			}
			t.Logf("%d schedules end in %q without it", caught, mutant.violation)
		})
	}
}
