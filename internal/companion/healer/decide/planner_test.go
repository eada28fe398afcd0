package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestCourseOfAWorker(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.set(Suspect, "w1")
	w.run(time.Hour)
	w.expect("w1", "")

	w.set(Failing, "w1")
	w.run(time.Second)
	if got := w.node("w1").Mark; got != "healer: ping fails" {
		t.Errorf("the mark is %q", got)
	}
	w.run(unhealthyDuration - 2*time.Second)
	w.expect("w1", "Evacuating marked")
	w.run(time.Minute)
	w.expect("w1", "Repairing marked cordoned repairs=1")

	w.set(Passing, "w1")
	w.run(29 * time.Second)
	w.set(Suspect, "w1")
	w.run(time.Second)
	w.set(Passing, "w1")
	w.run(30 * time.Second)
	w.expect("w1", "Repairing marked cordoned repairs=1")
	w.run(time.Second)
	w.expect("w1", "repairs=1")
	want := []Reason{ReasonEvacuating, ReasonCordoned, ReasonDraining, ReasonRecovered}
	if !slices.Equal(w.reasons["w1"], want) {
		t.Errorf("the events are %v, want %v", w.reasons["w1"], want)
	}
}

func TestWithoutAProviderNodesAreOnlyMarkedAndCordoned(t *testing.T) {
	w := newWorld(t, 3, 3)
	w.policy.Repairs = false
	w.fail("c1", "w1")
	w.expect("c1", "Evacuating marked")
	w.expect("w1", "Isolated marked cordoned")
	w.cure("w1")
	if got := w.node("w1").State; !got.Equal(State{}) {
		t.Errorf("%+v is left", got)
	}
}

func TestChangeOfFailureKeepsTheClock(t *testing.T) {
	w := newWorld(t, 0, 3)
	for range 6 {
		w.set(Failing, "w1") // As a flip between False and Unknown does, this moves Since.
		w.run(time.Minute)
	}
	w.expect("w1", "Repairing marked cordoned repairs=1")
}

func TestClockOfANodeInTheFutureDelaysNothing(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.set(Failing, "w1")
	w.node("w1").Results[0].Since = w.cluster.Now.Add(time.Hour)
	w.run(unhealthyDuration + time.Minute)
	w.expect("w1", "Repairing marked cordoned repairs=1")
}

func TestCheckWithoutAVerdictNeitherRepairsNorReleases(t *testing.T) {
	for _, status := range []Status{Unknown, Suspect} {
		w := newWorld(t, 0, 3)
		w.set(Failing, "w1")
		w.run(time.Second)
		w.set(status, "w1")
		w.run(time.Hour)
		w.expect("w1", "Evacuating marked")
		w.set(Failing, "w1")
		w.run(10 * time.Second)
		w.expect("w1", "Repairing marked cordoned repairs=1")
	}
}

func TestNodeThatPassesAgainIsNotRepaired(t *testing.T) {
	for _, phase := range []Phase{Draining, Repairing} {
		w := newWorld(t, 0, 3)
		w.set(Failing, "w1")
		w.runUntil("w1", phase)
		w.cure("w1")
		w.expect("w1", "")
	}
}

func TestUncordonedNodeIsCordonedAgainBeforeItsRepair(t *testing.T) {
	for _, phase := range []Phase{Draining, Repairing} {
		w := newWorld(t, 0, 3)
		w.set(Failing, "w1")
		w.runUntil("w1", phase)
		w.node("w1").Cordoned = false
		w.run(time.Minute)
		w.expect("w1", "Repairing marked cordoned repairs=1")
		if got := w.node("w1").Record.Attempts; got != 1 {
			t.Errorf("%d attempts are counted", got)
		}
	}
}

func TestOnlyItsOwnCordonAndMarkAreRemoved(t *testing.T) {
	cordon := func(n *Node) { n.Cordoned, n.CordonedBy = true, SomebodyElse }
	mark := func(value string) func(*Node) { return func(n *Node) { n.Mark, n.Marked = value, true } }
	nothing := func(*Node) {}
	for name, test := range map[string]struct {
		before, during func(*Node)
		want           string
	}{
		"cordoned before":                   {cordon, nothing, "cordoned repairs=1"},
		"cordoned before by nobody known":   {func(n *Node) { n.Cordoned = true }, nothing, "cordoned repairs=1"},
		"lifted and set again unseen":       {nothing, cordon, "cordoned repairs=1"},
		"drained during":                    {nothing, mark("drain"), "marked cordoned repairs=1"},
		"marked without a value during":     {nothing, mark(""), "marked cordoned repairs=1"},
		"marked before":                     {mark("no VIPs here"), nothing, "marked repairs=1"},
		"marked before, and drained during": {mark("no VIPs here"), mark("drain"), "marked cordoned repairs=1"},
		"record deleted":                    {nothing, func(n *Node) { n.Record = Record{} }, "repairs=1"},
		"record deleted, another's cordon":  {cordon, func(n *Node) { n.Record = Record{} }, "cordoned repairs=1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0, 3)
			test.before(w.node("w1"))
			w.fail("w1")
			test.during(w.node("w1"))
			w.cure("w1")
			w.expect("w1", test.want)
		})
	}
}

func TestConcludedAttemptGetsTimeToWork(t *testing.T) {
	for succeeded, reason := range map[bool]Reason{true: ReasonRepairSucceeded, false: ReasonRepairFailed} {
		w := newWorld(t, 0, 3)
		w.fail("w1")
		w.node("w1").Outcome = &Outcome{Succeeded: succeeded}
		w.run(time.Second)
		w.node("w1").Outcome = nil
		w.run(w.policy.RepairDelay - time.Second)
		w.expect("w1", "Repairing marked cordoned repairs=1")
		w.run(10 * time.Second)
		w.expect("w1", "Repairing marked cordoned repairs=2")
		if !slices.Contains(w.reasons["w1"], reason) {
			t.Errorf("no %s in %v", reason, w.reasons["w1"])
		}
	}
}

// Later releases must read this text. Add to it, but change nothing.
func TestRecordFormat(t *testing.T) {
	const stored = `{"v":1,"phase":"Repairing","failing":{"condition Ready":"2030-01-02T03:00:00Z"},` +
		`"healthySince":"2030-01-02T03:01:00Z",` +
		`"cordoned":true,"foreignMark":true,"attempts":2,` +
		`"attempt":{"started":"2030-01-02T03:02:00Z","requested":"2030-01-02T03:03:00Z",` +
		`"concluded":"2030-01-02T03:04:00Z"},"recovered":"2030-01-02T03:05:00Z"}`
	at := func(minute int) time.Time { return time.Date(2030, 1, 2, 3, minute, 0, 0, time.UTC) }
	record := Record{
		Version: 1, Phase: Repairing, Failing: map[string]time.Time{"condition Ready": at(0)}, HealthySince: at(1),
		Cordoned: true, ForeignMark: true, Attempts: 2, Attempt: Attempt{at(2), at(3), at(4)}, Recovered: at(5),
	}
	if diff := cmp.Diff(record, ReadRecord(stored)); diff != "" {
		t.Error(diff)
	}
	if got := record.Encode(); got != stored {
		t.Errorf("it is stored as %s", got)
	}
	got := []Phase{Evacuating, Isolated, Draining, Repairing, GaveUp}
	if want := []Phase{"Evacuating", "Isolated", "Draining", "Repairing", "GaveUp"}; !slices.Equal(got, want) {
		t.Errorf("the phases are %v", got)
	}
	if got := ReadRecord(stored[:60]); got.Active() {
		t.Errorf("a damaged record reads as %+v", got)
	}
}

func TestANodeThatComesBackAndRefusesOurTokenIsReleased(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.set(Failing, "w1")
	w.run(time.Minute)
	w.set(Refused, "w1")
	w.run(time.Minute)
	w.expect("w1", "")
}

func TestGivingUpOutlastsAHigherLimit(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.fail("w1")
	w.run(time.Hour)
	w.policy.MaxAttempts++
	w.run(time.Hour)
	w.expect("w1", "GaveUp marked cordoned repairs=2")
}

func TestOnlyAnAttemptThatDidNotHelpCountsAsFailed(t *testing.T) {
	w := newWorld(t, 0, 3)
	w.policy.MaxAttempts = 3
	w.fail("w1")
	w.cure("w1")
	w.run(time.Hour)
	w.fail("w1")
	afterRelapse := w.node("w1").Record.Failed
	w.run(w.policy.RepairTimeout)
	if afterRelapse || !w.node("w1").Record.Failed {
		t.Errorf("failed is %t after a relapse, and then %+v", afterRelapse, w.node("w1").Record)
	}
}
