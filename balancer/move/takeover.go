package move

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file makes the record follow the wire.

// yieldTime is how long a holder may take to hear that another node has taken over, and to say so.
const yieldTime = 250 * time.Millisecond

// followWire returns the step for a VIP that is not on its holder. Only two reports count: a node's own word that it
// is active, and the holder's word that a node which cannot be silenced is.
func (p assignmentPlanner) followWire(holder placement.Verdict) (step Step, differs bool) {
	if taker := p.TakenOverBy(p.agentIsLate); taker != "" {
		return p.judgeTakeover(holder, taker), true
	}
	yieldedTo := p.Reports[holder.Node].YieldedTo
	if node := p.Topology.NodeWithMAC(yieldedTo); node != "" && !p.Topology.Fences(node) {
		step = wait(Moving, "is on %s, which announces it and cannot be silenced", node)
		return step.store(assignment.ToUnfenced(p.View, node, p.Now)), true
	}
	return Step{}, false
}

// judgeTakeover confirms a takeover, unless the holder has since reported that it answers and reaches the network.
func (p assignmentPlanner) judgeTakeover(holder placement.Verdict, taker string) Step {
	step := wait(Moving, "has been taken over from %s by the agent on %s", holder.Node, taker)
	report, holders := p.Reports[taker], p.Reports[holder.Node]
	holderMayStand := holder.Able && p.at.Ready && holders.YieldedTo == "" && !holders.CutOff &&
		!p.agentIsLate(holder.Node)
	switch {
	// A new balancer may be reading the last words of a node that has died since.
	case !p.agentRenewedAfter(taker, time.Time{}):
		return step.until(p.Now.Add(heartbeatPoll))
	case !holderMayStand:
		return p.confirmTakeover(step, holder, taker)
	case holders.Unsure || !p.agentRenewedAfter(holder.Node, report.Since.Add(yieldTime)):
		return step.until(p.Now.Add(heartbeatPoll))
	}
	step = wait(Moving, "returns to %s, which is alive although %s took over", holder.Node, taker).
		warn(reasonTakeoverOverruled, taker, "The agent on %s took the VIP over, but %s is alive and keeps it. "+
			"Check the network between the two.", taker, holder.Node)
	return p.assignTo(step, holder.Node, "", "")
}

// confirmTakeover first has a holder that answered no pings passed over, so that no VIP returns to it yet.
func (p assignmentPlanner) confirmTakeover(step Step, holder placement.Verdict, taker string) Step {
	reason := assignment.ReasonOfTakeover(p.Reports[taker].Cause)
	check := Check{Question: PassOverHolder, From: holder.Node, To: taker}
	// One that reports its own trouble stays a candidate, so that it also reports the end of it.
	holders := p.Reports[holder.Node]
	isInTouch := holders.YieldedTo != "" || holders.CutOff
	if _, checked := p.Checks[check]; !checked && reason == placement.NodeSilent && !isInTouch {
		return step.ask(check)
	}
	return p.assignTo(step, taker, record.Takeover, reason)
}
