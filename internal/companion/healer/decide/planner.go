package decide

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// planner works out one node's Plan.
type planner struct {
	*nodeCounts
	node Node
	Plan
}

func (p *planner) decide() {
	opening := !p.Record.Active()
	if opening && !p.open() {
		return
	}
	p.trackCordon()
	p.trackChecks()
	p.trackAttempt()
	p.HostPathPod = cmp.Or(p.HostPathPod, p.node.FoundHostPathPod)
	if p.node.Blocked != "" {
		p.Record.Blocked, p.Record.Idle = p.node.Blocked, p.Now
	}
	if !p.Record.HealthySince.IsZero() && p.passed(p.Record.HealthySince, p.HealthyDuration) {
		p.release()
		return
	}
	p.mark()
	// The first mark is stored by itself, so that the VIPs leave even if the cordon is refused.
	if !opening && p.due() {
		p.treat()
	}
	p.trackIdle()
}

// open takes up a node that was at rest, if there is cause.
func (p *planner) open() bool {
	if p.passed(p.Record.Recovered, max(p.ForgetAttemptsAfter, p.CoolDown)) {
		p.Record = Record{}
	}
	switch {
	case p.ownMark():
		// The record was deleted or damaged. What the healer wrote is still its own to remove.
		p.Record.Cordoned = p.Cordoned && p.node.CordonedBy == Healer
	case !p.node.has(Failing):
		return false
	default:
		p.Hold = p.holdMark()
		if p.Hold.Reason != "" {
			return false
		}
		p.addEvent(ReasonEvacuating, "The node's VIPs are asked to leave: %s.", p.failures())
	}
	p.Record.Phase = Evacuating
	return true
}

// trackCordon gives the cordon up for good once somebody else has lifted it, set it again, or claimed the node.
func (p *planner) trackCordon() {
	claimed := p.drainMark() || p.foreignMark() && !p.Record.ForeignMark
	if !p.Cordoned || p.node.CordonedBy == SomebodyElse || claimed {
		p.Record.Cordoned, p.Record.ForeignMark = false, false
	}
}

// trackChecks keeps a check's clock running until the check passes, however its failure changes.
func (p *planner) trackChecks() {
	failing := map[string]time.Time{}
	for _, result := range p.node.Results {
		switch since, known := p.Record.Failing[result.Check]; {
		case known && result.Status != Passing && result.Status != Refused:
			failing[result.Check] = since
		case result.Status == Failing && (result.Since.IsZero() || result.Since.After(p.Now)):
			failing[result.Check] = p.Now
		case result.Status == Failing:
			failing[result.Check] = stamp(result.Since)
		}
	}
	p.Record.Failing = failing
	if len(failing) > 0 || p.node.has(Suspect) {
		p.Record.HealthySince = time.Time{}
	} else if p.Record.HealthySince.IsZero() {
		p.Record.HealthySince = p.Now
	}
}

func (p *planner) trackAttempt() {
	attempt, outcome := &p.Record.Attempt, p.node.Outcome
	switch {
	case p.Record.Phase != Repairing:
	case attempt.Requested.IsZero():
		if p.node.Done == Repair {
			attempt.Requested = p.Now
		}
	case attempt.Concluded.IsZero() && outcome != nil:
		attempt.Concluded = p.Now
		if outcome.Succeeded {
			p.addEvent(ReasonRepairSucceeded, "The provider reports that attempt %d succeeded. %s",
				p.Record.Attempts, outcome.Message)
		} else {
			p.addEvent(ReasonRepairFailed, "The provider reports that attempt %d failed. %s", p.Record.Attempts, outcome.Message)
		}
	}
}

func (p *planner) trackIdle() {
	r := &p.Record
	awaited := r.requested() && !p.attemptOver(r.Attempt)
	switch {
	case r.Blocked != "":
	case !p.Repairs, !r.InTreatment(), r.Phase != p.node.Record.Phase, awaited, p.Work == Drain, p.Work == Repair:
		r.Idle = time.Time{}
	case r.Idle.IsZero() && p.Work == "" && r.Phase != GaveUp:
		r.Idle = p.Now
	}
}

func (p *planner) release() {
	removed := "The node has been healthy for " + p.HealthyDuration.String() + "."
	if p.ownMark() {
		p.Mark, p.Marked = "", false
		removed += " Its VIPs may return."
	}
	if p.Record.Cordoned {
		p.Cordoned = false
		removed += " It is uncordoned."
	} else if p.Cordoned {
		removed += " Its cordon is somebody else's, and stays."
	}
	if p.Record.InTreatment() {
		p.Record.Recovered = p.Now
	}
	p.Record = Record{Attempts: p.Record.Attempts, Recovered: p.Record.Recovered}
	p.addEvent(ReasonRecovered, "%s", removed)
}

func (p *planner) mark() {
	if len(p.Record.Failing) > 0 && !p.foreignMark() && (p.Marked || !p.node.OptedOut) {
		p.Mark, p.Marked = ownMarkPrefix+": "+slices.Min(slices.Collect(maps.Keys(p.Record.Failing)))+" fails", true
	}
}

// due reports whether a check that fails now has failed for its whole duration.
func (p *planner) due() bool {
	return slices.ContainsFunc(p.node.Results, func(r Result) bool {
		elapsed := func(since time.Time) bool { return p.passed(since, r.UnhealthyDuration) }
		// The time starts over after a halt, or the last to come back from an outage or an upgrade would
		// all be due. It also starts over at our own start, for a node that is not yet under treatment.
		settled := elapsed(p.LastHalt) && (p.Record.InTreatment() || elapsed(p.Started))
		return r.Status == Failing && elapsed(p.Record.Failing[r.Check]) && (p.halted() || settled)
	})
}

func (p *planner) failures() string {
	var failures []string
	for _, result := range p.node.Results {
		if result.Status == Failing {
			failures = append(failures, result.Check+" "+result.Detail)
		}
	}
	return strings.Join(failures, "; ")
}

func (c *nodeCounts) passed(since time.Time, duration time.Duration) bool {
	return !c.Now.Before(since.Add(duration))
}

func (p *planner) addEvent(reason Reason, format string, args ...any) {
	p.Events = append(p.Events, Eventf(reason, format, args...))
}
