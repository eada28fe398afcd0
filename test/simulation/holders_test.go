package simulation

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// history is the time that a VIP has spent in each bad state.
type history struct {
	// gaps is the time on no node, and overlaps that on two. They are judged where kube-vip announces.
	gaps, overlaps timeline
	// spells has one for each of badStates. They are judged where agents announce.
	spells [3]spell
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
	v.holders, v.since, v.state = holders, v.now, nil
	switch {
	case len(holders) > 1:
		v.state = &v.overlaps
	case len(holders) == 0 && !v.awaitsRestart():
		v.state = &v.gaps
	}
	v.noteSpells(false)
}

// awaitsRestart reports whether every kube-vip that could take the VIP has stopped competing.
func (v *vip) awaitsRestart() bool {
	willing := func(e *elector) bool { return e.running && e.node.cutOff+e.node.paused == 0 }
	return !slices.ContainsFunc(v.electors, willing) &&
		slices.ContainsFunc(v.electors, func(e *elector) bool { return e.usedUp })
}

// isBeyondReach reports whether a node answers for an address that kube-vip has left there, or has for a
// second Service, and no agent can stop it.
func (v *vip) isBeyondReach(n *node) bool {
	isSurplus := func(e *elector) bool { return e.leftBehind || e.hasAddress && e.leaseKey != v.leaseKey }
	if !v.onNode(n, isSurplus) || n.answered.has(v) {
		return false
	}
	stored := v.api.assignments[v.address]
	lacksFence := n.cannotFence || n.agentFrozen > 0 || len(n.agents) == 0 || n.agentLink() != up
	return stored == nil || stored.Spec.AnnouncedBy != v1alpha1.Agent || lacksFence
}
