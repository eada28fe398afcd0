package decide

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const repaired = "Repairing marked cordoned repairs=1"

func TestTreatmentLimit(t *testing.T) {
	for nodes, want := range map[int]int{4: 1, 9: 1, 10: 2, 14: 2, 20: 4} {
		w := newWorld(t, 0, nodes)
		var sick []string
		for i := range nodes / 2 {
			sick = append(sick, fmt.Sprint("w", i+1))
		}
		w.fail(sick...)
		if len(w.repairs) != want {
			t.Errorf("of %d nodes %d are repaired, want %d", nodes, len(w.repairs), want)
		}
	}
}

func TestNodeUnderRepairKeepsItsPlaceUntilItRecovers(t *testing.T) {
	w := newWorld(t, 0, 7)
	w.fail("w3")
	w.fail("w2")
	w.fail("w1")
	w.expect("w2", "Evacuating marked held=TreatmentLimit")
	w.set(Passing, "w3")
	w.run(20 * time.Second)
	w.expect("w2", "Evacuating marked held=TreatmentLimit")
	w.run(20 * time.Second)
	w.expect("w2", repaired)
	w.expect("w1", "Evacuating marked held=TreatmentLimit")
}

func TestNothingNewWhileMostLookSick(t *testing.T) {
	w := newWorld(t, 0, 4)
	w.set(Suspect, "w2", "w3")
	w.fail("w1")
	w.expect("w1", "held=TooManySick")

	// Exactly half is not most, but the last to come back from an outage get their time again.
	w.cure("w3")
	w.expect("w1", "Evacuating marked")
	w.run(unhealthyDuration)
	w.expect("w1", repaired)
}

func TestUncheckedNodesDoNotHideAStorm(t *testing.T) {
	w := newWorld(t, 3, 2)
	for _, name := range []string{"c1", "c2", "c3"} {
		w.node(name).Results = nil
	}
	w.fail("w1", "w2")
	w.expect("w1", "held=TooManySick")
}

func TestNodeUnderRepairLooksSickThoughItPasses(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.fail("w1")
	w.set(Passing, "w1")
	w.set(Failing, "w2")
	w.run(10 * time.Second)
	w.expect("w2", "held=TooManySick")
}

func TestRulesAreAskedAgainBeforeEachStep(t *testing.T) {
	for reason, change := range map[Reason]func(*world){
		HeldTooManySick: func(w *world) { w.set(Suspect, "w1", "w2", "w3") },
		HeldOptedOut:    func(w *world) { w.node("c1").OptedOut = true },
		HeldMaintenance: func(w *world) { w.node("c1").Mark = "drain" },
		HeldProviderOff: func(w *world) { w.cluster.ProviderOff = "updating" },
		HeldMajority:    func(w *world) { w.set(Suspect, "c2") },
	} {
		for _, phase := range []Phase{Evacuating, Draining, Repairing} {
			w := newWorld(t, 3, 3)
			w.set(Failing, "c1")
			w.runUntil("c1", phase)
			change(w)
			w.run(time.Hour)
			w.expect("c1", fmt.Sprintf("%s marked held=%s", phase, reason))
		}
	}
}

func TestOneControlPlaneNodeAtATime(t *testing.T) {
	w := newWorld(t, 5, 20)
	w.fail("c1", "c2")
	w.expect("c1", "Repairing marked repairs=1")
	w.expect("c2", "Evacuating marked held=ControlPlaneBusy")
	w.cure("c1")
	w.expect("c2", "Repairing marked repairs=1")
}

func TestControlPlaneKeepsItsMajority(t *testing.T) {
	const held = "Evacuating marked held=MajorityAtRisk"
	for _, test := range []struct {
		nodes, notReady int
		want            string
	}{
		{1, 0, held}, {2, 0, held}, {3, 0, "Repairing marked repairs=1"},
		{3, 1, held}, {4, 1, held},
		{5, 1, "Repairing marked repairs=1"}, {5, 2, held},
	} {
		t.Run(fmt.Sprint(test.notReady, " of ", test.nodes, " not ready"), func(t *testing.T) {
			w := newWorld(t, test.nodes, 10)
			for i := range test.notReady {
				w.node(fmt.Sprint("c", i+2)).Ready = false
			}
			w.fail("c1")
			w.expect("c1", test.want)
		})
	}
}

func TestOptedOutNodeIsNotTouched(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.node("w1").OptedOut = true
	w.fail("w1")
	w.expect("w1", "held=OptedOut")
}

func TestNodeInMaintenanceIsNotRepaired(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.node("w1").State = State{Marked: true, Mark: "new disks", Cordoned: true}
	w.fail("w1")
	w.expect("w1", "Evacuating marked cordoned held=InMaintenance")
}

func TestCoolDown(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.fail("w1")
	w.cure("w1")
	w.fail("w1")
	w.expect("w1", "Evacuating marked repairs=1 held=CoolingDown")
	w.run(w.policy.CoolDown - unhealthyDuration)
	w.expect("w1", "Repairing marked cordoned repairs=2")
}

func TestAttemptsAreLimited(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.fail("w1")
	w.run(w.policy.RepairTimeout - 2*time.Minute)
	w.expect("w1", repaired)
	w.run(3 * time.Hour)
	w.expect("w1", "GaveUp marked cordoned repairs=2")
	if reasons := w.reasons["w1"]; slices.Index(reasons, ReasonGaveUp) != len(reasons)-1 {
		t.Errorf("the events are %v, want one GaveUp at the end", reasons)
	}

	w.cure("w1")
	w.run(time.Hour)
	w.fail("w1")
	w.expect("w1", "GaveUp marked cordoned repairs=2")

	w.cure("w1")
	w.run(w.policy.ForgetAttemptsAfter)
	if record := w.node("w1").Record.Encode(); record != "" {
		t.Errorf("%s is left", record)
	}
	w.fail("w1")
	w.expect("w1", "Repairing marked cordoned repairs=3")
}

func TestAHealerThatStartsAfterAnOutageGivesStragglersTheirTime(t *testing.T) {
	w := newWorld(t, 0, 10)
	w.set(Failing, "w1")
	w.cluster.Now = w.cluster.Now.Add(time.Hour)
	w.cluster.Started = w.cluster.Now
	w.run(time.Minute)
	w.expect("w1", "Evacuating marked")
	w.run(unhealthyDuration)
	w.expect("w1", repaired)
}

func TestAStuckNodeNeverEndsAllRepairs(t *testing.T) {
	for name, stick := range map[string]func(*world){
		"out of attempts":    func(w *world) { w.fail("w1") },
		"vetoed":             func(w *world) { w.blocked = map[string]Work{"w1": Vet}; w.fail("w1") },
		"cannot be drained":  func(w *world) { w.blocked = map[string]Work{"w1": Drain}; w.fail("w1") },
		"refused":            func(w *world) { w.blocked = map[string]Work{"w1": Repair}; w.fail("w1") },
		"opted out later":    func(w *world) { w.fail("w1"); w.node("w1").OptedOut = true },
		"taken over":         func(w *world) { w.fail("w1"); w.node("w1").Mark = "drain" },
		"has no verdict now": func(w *world) { w.fail("w1"); w.set(Unknown, "w1") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0, 7)
			stick(w)
			w.run(time.Hour)
			w.fail("w2")
			w.expect("w2", repaired)
		})
	}
}

func TestANodeThatIsNoLongerStuckWaitsForAPlace(t *testing.T) {
	w := newWorld(t, 0, 7)
	w.blocked = map[string]Work{"w1": Drain}
	w.fail("w1")
	w.fail("w2")
	w.blocked = nil
	w.run(5 * time.Minute)
	w.expect("w1", "Draining marked cordoned held=TreatmentLimit")
	w.cure("w2")
	w.expect("w1", repaired)
}

func TestStragglersOfAPauseGetTheirTime(t *testing.T) {
	w := newWorld(t, 0, 7)
	w.cluster.Paused = `"upgrade"`
	w.fail("w1")
	w.expect("w1", "Evacuating marked held=Paused")
	w.cluster.Paused = ""
	w.run(time.Minute)
	w.expect("w1", "Evacuating marked")
	w.run(unhealthyDuration)
	w.expect("w1", repaired)
}
