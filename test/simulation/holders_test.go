package simulation

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// history is the time that a VIP has spent in each bad state.
type history struct {
	// gaps is the time on no node for want of a kube-vip with the address, and silenced that behind a fence.
	gaps, silenced timeline
	// overlaps is the time on two nodes through kube-vip, and rivalled that in which agents on both could end it.
	overlaps, rivalled timeline
	// misled is the time in which one node announces the VIP, and the client has another in its ARP cache.
	misled timeline
	// unserved and doubled are all the time on no node and on two, with no exemption.
	unserved, doubled time.Duration
	switches, epochs  int
}

// account must be called whenever anything has changed that bears on who answers for the VIP.
func (v *vip) account() {
	if v.state != nil {
		v.state.add(span{v.since, v.now})
	}
	if len(v.holders) == 0 {
		v.unserved += v.now - v.since
	} else if len(v.holders) > 1 {
		v.doubled += v.now - v.since
	}
	var holders []*node
	for _, n := range v.nodes {
		if n.onNetwork() && n.answers(v) {
			holders = append(holders, n)
		}
	}
	if !slices.Equal(holders, v.holders) {
		v.logf("%s is on %v", v.name, holders)
	}
	v.holders, v.since = holders, v.now
	if state := v.badState(); state != v.state {
		v.state = state
		v.onState()
	}
}

// badState returns the timeline that the present counts towards, or nil.
func (v *vip) badState() *timeline {
	withProduct := len(v.replicas) > 0
	holders := v.holders
	if len(holders) > 1 {
		holders = slices.DeleteFunc(slices.Clone(holders), v.isBeyondReach)
	}
	switch {
	case len(holders) > 1 && withProduct && v.isSplit():
	case len(holders) > 1 && !slices.ContainsFunc(holders, (*node).lacksFence) &&
		!slices.ContainsFunc(holders, v.cannotBeToldOn) &&
		slices.ContainsFunc(holders, func(n *node) bool { return n.agentAnswers(v) }):
		return &v.rivalled
	case len(holders) > 1:
		return &v.overlaps
	case len(v.holders) > 1:
	case len(holders) == 1:
		if n := holders[0]; v.cached != n && (n.agentAnswers(v) || v.electors[n.index].hasAddress) {
			return &v.misled
		}
	case withProduct && slices.ContainsFunc(v.nodes, v.isHiddenOn):
	case slices.ContainsFunc(v.electors, func(e *elector) bool { return e.hasAddress && e.node.onNetwork() }):
		return &v.silenced
	// Which node leads is chance, and one without a pod serves nothing.
	case withProduct && v.stock &&
		slices.ContainsFunc(v.electors, func(e *elector) bool { return e.elected && !e.hasAddress }):
	case !withProduct || !v.awaitsRestart():
		return &v.gaps
	}
	return nil
}

func (n *node) lacksFence() bool {
	return n.cannotFence || n.agentFrozen > 0 ||
		!slices.ContainsFunc(n.agents, func(a *agent) bool { return a.decider != nil && !a.plan.StoodDown })
}

// cannotBeToldOn reports whether a node's agent lost the API server while the VIP was kube-vip's to announce.
func (v *vip) cannotBeToldOn(n *node) bool {
	return n.agentLink() != up && !slices.ContainsFunc(n.agents, func(a *agent) bool { return a.told.has(v) })
}

// The rest of this file is what lies outside the bound.

// awaitsRestart reports whether every kube-vip that could take the VIP has stopped competing.
func (v *vip) awaitsRestart() bool {
	willing := func(e *elector) bool { return e.running && e.node.cutOff+e.node.paused == 0 }
	return !slices.ContainsFunc(v.electors, willing) &&
		slices.ContainsFunc(v.electors, func(e *elector) bool { return e.usedUp })
}

// isBeyondReach reports whether a node answers for an address that a killed kube-vip left, and no agent can stop it.
func (v *vip) isBeyondReach(n *node) bool {
	if !v.electors[n.index].leftBehind || n.agentAnswers(v) {
		return false
	}
	stored := v.api.assignments[v.address]
	return stored == nil || stored.Spec.AnnouncedBy != v1alpha1.Agent || n.lacksFence()
}

// isHiddenOn reports whether the VIP is on a node that has lost the clients, but not the API server, and does not know.
func (v *vip) isHiddenOn(n *node) bool {
	unnoticed := n.isolated > 0 || n.noCarrier > 0 && !n.reportsLinks()
	return unnoticed && n.dead+n.paused+n.cutOff == 0 && (n.answers(v) || v.electors[n.index].hasAddress)
}

func (n *node) reportsLinks() bool {
	return n.image != "" && n.agentWorks() && n.attended
}

func (n *node) agentWorks() bool {
	return len(n.agents) > 0 && n.agentFrozen == 0 && n.agentLink() == up
}

// isSplit reports whether two holders may not hear each other, and no balancer can tell them either.
func (v *vip) isSplit() bool {
	a, b := v.holders[0], v.holders[1]
	return (!a.reaches(b) || v.lossy > 0) && (!a.agentWorks() || !b.agentWorks() || !v.attended)
}
