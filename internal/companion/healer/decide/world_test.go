package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const unhealthyDuration = 5 * time.Minute

// world stores each Plan as the healer would, through the record's encoding, and finishes all work at once.
type world struct {
	t       *testing.T
	policy  Policy
	cluster Cluster
	plans   []Plan
	// repairs counts the requests by node, and reasons collects the events.
	repairs map[string]int
	reasons map[string][]Reason
	// blocked is the work that cannot be done on a node.
	blocked map[string]Work
}

// newWorld has control-plane nodes c1, c2... and workers w1, w2...
func newWorld(t *testing.T, controlPlane, workers int) *world {
	w := &world{
		t: t,
		policy: Policy{
			MaxTreatedPercent: 20, MaxSickPercent: 50, MaxAttempts: 2,
			HealthyDuration: 30 * time.Second, CoolDown: 15 * time.Minute,
			ForgetAttemptsAfter: 6 * time.Hour, Repairs: true, RepairDelay: 5 * time.Minute, RepairTimeout: 20 * time.Minute,
			RetryDelay: time.Minute,
		},
		cluster: Cluster{Now: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)},
		repairs: map[string]int{},
		reasons: map[string][]Reason{},
	}
	for i := range controlPlane + workers {
		node := Node{Name: fmt.Sprint("w", i+1-controlPlane), Ready: true}
		if i < controlPlane {
			node.Name, node.ControlPlane = fmt.Sprint("c", i+1), true
		}
		w.cluster.Nodes = append(w.cluster.Nodes, node)
		w.set(Passing, node.Name)
	}
	return w
}

func (w *world) index(name string) int {
	return slices.IndexFunc(w.cluster.Nodes, func(n Node) bool { return n.Name == name })
}

func (w *world) node(name string) *Node { return &w.cluster.Nodes[w.index(name)] }

func (w *world) set(status Status, names ...string) {
	for _, name := range names {
		w.node(name).Results = []Result{
			{Check: "ping", Status: status, Since: w.cluster.Now, UnhealthyDuration: unhealthyDuration},
		}
	}
}

// run decides once a second.
func (w *world) run(duration time.Duration) {
	for range duration / time.Second {
		w.cluster.Now = w.cluster.Now.Add(time.Second)
		decision := Next(w.policy, w.cluster)
		w.plans = decision.Plans
		if decision.Halted {
			w.cluster.LastHalt = w.cluster.Now
		}
		for i, plan := range w.plans {
			node := &w.cluster.Nodes[i]
			if plan.Work != "" && plan.Work != Vet && !node.Cordoned && !node.ControlPlane {
				w.t.Fatalf("%s of %s was planned before its cordon was stored", plan.Work, node.Name)
			}
			if plan.Cordoned != node.Cordoned {
				node.CordonedBy = map[bool]Writer{true: Healer}[plan.Cordoned]
			}
			node.State, node.Done = plan.State, plan.Work
			node.Record = ReadRecord(plan.Record.Encode())
			node.Blocked = ""
			if plan.Work != "" && w.blocked[node.Name] == plan.Work {
				node.Done, node.Blocked = "", "no"
			} else if plan.Work == Repair {
				w.repairs[node.Name]++
			}
			for _, event := range plan.Events {
				w.reasons[node.Name] = append(w.reasons[node.Name], event.Reason)
			}
		}
	}
}

// runUntil stops as soon as the node's phase is stored, before any work of that phase.
func (w *world) runUntil(name string, phase Phase) {
	w.t.Helper()
	for range 3600 {
		w.run(time.Second)
		if w.node(name).Record.Phase == phase {
			return
		}
	}
	w.t.Fatalf("%s never came to %s", name, phase)
}

// fail lets nodes fail for long enough to be repaired once.
func (w *world) fail(names ...string) {
	w.set(Failing, names...)
	w.run(unhealthyDuration + time.Minute)
}

func (w *world) cure(names ...string) {
	w.set(Passing, names...)
	w.run(time.Minute)
}

// expect compares a summary such as "Repairing marked cordoned repairs=1 held=TooManySick".
func (w *world) expect(name, want string) {
	w.t.Helper()
	node, hold := w.node(name), w.plans[w.index(name)].Hold.Reason
	words := []string{string(node.Record.Phase)}
	for _, part := range []struct {
		present bool
		word    string
	}{
		{node.Marked, "marked"},
		{node.Cordoned, "cordoned"},
		{w.repairs[name] > 0, fmt.Sprint("repairs=", w.repairs[name])},
		{hold != "", "held=" + string(hold)},
	} {
		if part.present {
			words = append(words, part.word)
		}
	}
	if got := strings.TrimSpace(strings.Join(words, " ")); got != want {
		w.t.Errorf("%s is %q, want %q", name, got, want)
	}
}
