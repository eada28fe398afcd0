package triage

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// turn works out one node's Plan.
type turn struct {
	*ward
	node Node
	Plan
}

func (t *turn) decide() {
	opening := !t.Record.Active()
	if opening && !t.open() {
		return
	}
	t.trackCordon()
	t.trackChecks()
	t.trackAttempt()
	if !t.Record.HealthySince.IsZero() && t.passed(t.Record.HealthySince, t.HealthyDuration) {
		t.release()
		return
	}
	t.mark()
	// The first mark is stored by itself, so that the VIPs leave even if the cordon is refused.
	if !opening && t.due() {
		t.treat()
	}
}

// open takes up a node that was at rest, if there is cause.
func (t *turn) open() bool {
	if t.passed(t.Record.Recovered, max(t.ForgetAttemptsAfter, t.CoolDown)) {
		t.Record = Record{}
	}
	switch {
	case t.ownMark():
		// The record was deleted or damaged. What the healer wrote is still its own to remove.
		t.Record.Cordoned = t.Cordoned && t.node.CordonedBy == Healer
	case !t.node.has(Failing):
		return false
	default:
		if t.Hold = t.holdMark(); t.Hold.Reason != "" {
			return false
		}
		t.note(ReasonEvacuating, "The node's VIPs are asked to leave: %s.", t.symptoms())
	}
	t.Record.Phase = Evacuating
	return true
}

// trackCordon gives the cordon up for good once somebody else has lifted it, set it again, or claimed the node.
func (t *turn) trackCordon() {
	claimed := t.drainMark() || t.foreignMark() && !t.Record.ForeignMark
	if !t.Cordoned || t.node.CordonedBy == SomebodyElse || claimed {
		t.Record.Cordoned, t.Record.ForeignMark = false, false
	}
}

// trackChecks keeps a check's clock running until the check passes, however its failure changes.
func (t *turn) trackChecks() {
	failing := map[string]time.Time{}
	for _, result := range t.node.Results {
		switch since, known := t.Record.Failing[result.Check]; {
		case known && result.Status != Passing:
			failing[result.Check] = since
		case result.Status == Failing && (result.Since.IsZero() || result.Since.After(t.Now)):
			failing[result.Check] = t.Now
		case result.Status == Failing:
			failing[result.Check] = stamp(result.Since)
		}
	}
	t.Record.Failing = failing
	if len(failing) > 0 || t.node.has(Suspect) {
		t.Record.HealthySince = time.Time{}
	} else if t.Record.HealthySince.IsZero() {
		t.Record.HealthySince = t.Now
	}
}

func (t *turn) trackAttempt() {
	attempt, outcome := &t.Record.Attempt, t.node.Outcome
	switch {
	case t.Record.Phase != Repairing:
	case attempt.Requested.IsZero():
		if t.node.Done == Repair {
			attempt.Requested = t.Now
		}
	case attempt.Concluded.IsZero() && outcome != nil:
		attempt.Concluded = t.Now
		if outcome.Succeeded {
			t.note(ReasonRepairSucceeded, "The provider reports that attempt %d succeeded. %s", t.Record.Attempts, outcome.Message)
		} else {
			t.note(ReasonRepairFailed, "The provider reports that attempt %d failed. %s", t.Record.Attempts, outcome.Message)
		}
	}
}

func (t *turn) release() {
	removed := "The node has been healthy for " + t.HealthyDuration.String() + "."
	if t.ownMark() {
		t.Mark, t.Marked = "", false
		removed += " Its VIPs may return."
	}
	if t.Record.Cordoned {
		t.Cordoned = false
		removed += " It is uncordoned."
	} else if t.Cordoned {
		removed += " Its cordon is somebody else's, and stays."
	}
	if t.Record.InTreatment() {
		t.Record.Recovered = t.Now
	}
	t.Record = Record{Attempts: t.Record.Attempts, Recovered: t.Record.Recovered}
	t.note(ReasonRecovered, "%s", removed)
}

func (t *turn) mark() {
	if len(t.Record.Failing) > 0 && !t.foreignMark() && (t.Marked || !t.node.OptedOut) {
		t.Mark, t.Marked = ownMarkPrefix+": "+slices.Min(slices.Collect(maps.Keys(t.Record.Failing)))+" fails", true
	}
}

// due reports whether a check that fails now has failed for its whole duration. The end of a storm restarts that
// time, or the last nodes to come back from an outage would all be due. So does our own start, for a new patient.
func (t *turn) due() bool {
	return slices.ContainsFunc(t.node.Results, func(r Result) bool {
		return r.Status == Failing && t.passed(t.Record.Failing[r.Check], r.UnhealthyDuration) &&
			(t.storm() || t.passed(t.LastStorm, r.UnhealthyDuration) && (t.Record.InTreatment() || t.passed(t.Started, r.UnhealthyDuration)))
	})
}

func (t *turn) treat() {
	phase := t.Record.Phase
	isolated := t.Cordoned || t.node.ControlPlane
	requested := phase == Repairing && !t.Record.Attempt.Requested.IsZero()
	spent := t.Repairs && t.Record.Attempts >= t.MaxAttempts
	switch {
	case !t.Repairs && (t.node.ControlPlane || phase == Isolated && isolated), phase == GaveUp && spent, requested && !t.attemptOver():
		return
	case requested && spent:
		t.giveUp()
		return
	}
	if t.Hold = t.holdTreatment(); t.Hold.Reason != "" {
		return
	}
	switch {
	case !t.Repairs:
		t.isolate()
		t.Record.Phase = Isolated
	case phase == Repairing && !requested && isolated:
		t.Work = Repair
	case phase == Repairing && !requested:
		t.Record.Attempts--
		t.startDrain()
	case spent:
		t.isolate()
		t.giveUp()
	case phase != Draining || !isolated:
		t.startDrain()
	case t.node.Done != Drain:
		t.Work = Drain
	default:
		t.Record.Phase, t.Record.Attempt = Repairing, Attempt{Started: t.Now}
		t.Record.Attempts++
	}
}

func (t *turn) attemptOver() bool {
	attempt := t.Record.Attempt
	if attempt.Concluded.IsZero() {
		return t.passed(attempt.Requested, t.RepairTimeout)
	}
	return t.passed(attempt.Concluded, t.RepairDelay)
}

func (t *turn) isolate() {
	if !t.Record.InTreatment() {
		t.admit(t.node)
	}
	if !t.Cordoned && !t.node.ControlPlane {
		t.Cordoned, t.Record.Cordoned, t.Record.ForeignMark = true, true, t.foreignMark()
		t.note(ReasonCordoned, "The node is still sick: %s.", t.symptoms())
	}
}

func (t *turn) startDrain() {
	t.isolate()
	t.Record.Phase = Draining
	t.note(ReasonDraining, "Preparing repair %d of at most %d: %s.", t.Record.Attempts+1, t.MaxAttempts, t.symptoms())
}

func (t *turn) giveUp() {
	t.Record.Phase = GaveUp
	again := "delete its annotation " + RecordKey
	if t.foreignMark() && t.Cordoned {
		// Without the record, that mark and our cordon would look like somebody's maintenance.
		again += " and run kubectl uncordon"
	}
	t.note(ReasonGaveUp, "No attempts are left after %d: %s. Repair the node, or %s to try again.", t.Record.Attempts, t.symptoms(), again)
}

func (t *turn) symptoms() string {
	var symptoms []string
	for _, result := range t.node.Results {
		if result.Status == Failing {
			symptoms = append(symptoms, result.Check+" "+result.Detail)
		}
	}
	return strings.Join(symptoms, "; ")
}

func (t *turn) passed(since time.Time, duration time.Duration) bool {
	return !t.Now.Before(since.Add(duration))
}

func (t *turn) note(reason Reason, format string, args ...any) {
	t.Notes = append(t.Notes, Notef(reason, format, args...))
}
