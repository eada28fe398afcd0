package decide

import (
	"time"
)

// treat takes the next step with a node that has been sick for long enough.
func (p *planner) treat() {
	phase := p.Record.Phase
	isolated := p.Cordoned || p.node.ControlPlane
	requested, unrequested := p.Record.requested(), p.Record.unrequested()
	spent := p.Repairs && p.Record.Attempts >= p.MaxAttempts && !unrequested
	switch {
	case !p.Repairs && (p.node.ControlPlane || phase == Isolated && isolated),
		phase == GaveUp, requested && !p.attemptOver(p.Record.Attempt):
		return
	case requested && spent:
		p.giveUp()
		return
	}
	p.Replace = !spent && p.nextAttemptReplaces()
	blocked := p.Repairs && !spent && p.Record.Blocked != ""
	p.Hold = p.holdTreatment()
	if blocked && p.Hold.Reason == "" {
		p.Hold = Eventf(HeldBlocked, "The repair waits, and other nodes may go first: %s.", p.Record.Blocked)
	}
	if p.Hold.Reason != "" && (p.Hold.Reason != HeldBlocked || !p.passed(p.Record.Idle, p.RetryDelay)) {
		return
	}
	if !p.hasPlace(p.Record) {
		p.countTreated(p.node)
	}
	if p.Replace {
		p.replacing = p.node.Name
	}
	switch {
	case !p.Repairs:
		p.isolate()
		p.Record.Phase, p.Record.Blocked = Isolated, ""
	case spent:
		p.isolate()
		p.giveUp()
	case (blocked || phase != Draining && !unrequested) && p.node.Done != Vet:
		p.Work = Vet
	case blocked:
		p.Hold, p.Record.Blocked, p.Record.Idle = Event{}, "", time.Time{}
	case unrequested && isolated:
		p.Work = Repair
	case unrequested:
		p.Record.Attempts--
		p.startDrain()
	case phase != Draining || !isolated:
		p.startDrain()
	case p.node.Done != Drain:
		p.Work = Drain
	default:
		p.Record.Phase, p.Record.Attempt = Repairing, Attempt{Started: p.Now}
		p.Record.Attempts++
	}
}

func (c *nodeCounts) attemptOver(attempt Attempt) bool {
	if attempt.Concluded.IsZero() {
		return c.passed(attempt.Requested, c.RepairTimeout)
	}
	return c.passed(attempt.Concluded, c.RepairDelay)
}

func (p *planner) isolate() {
	if !p.Cordoned && !p.node.ControlPlane {
		p.Cordoned, p.Record.Cordoned, p.Record.ForeignMark = true, true, p.foreignMark()
		p.addEvent(ReasonCordoned, "The node is still sick: %s.", p.failures())
	}
}

func (p *planner) startDrain() {
	p.isolate()
	p.Record.Failed = p.Record.Failed || p.Record.requested()
	p.Record.Phase = Draining
	p.addEvent(ReasonDraining, "Preparing repair %d of at most %d: %s.", p.Record.Attempts+1, p.MaxAttempts, p.failures())
}

func (p *planner) giveUp() {
	p.Record.Phase, p.Record.Blocked = GaveUp, ""
	again := "delete its annotation " + RecordKey
	if p.foreignMark() && p.Cordoned {
		// Without the record, that mark and our cordon would look like somebody's maintenance.
		again += " and run kubectl uncordon"
	}
	p.addEvent(ReasonGaveUp, "No attempts are left after %d: %s. Repair the node, or %s to try again.",
		p.Record.Attempts, p.failures(), again)
}
