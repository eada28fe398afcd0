package decide

import "time"

// nodeCounts counts the nodes for the rules that look at the whole cluster.
type nodeCounts struct {
	Policy
	Cluster
	checked, sick, treated                                 int
	controlPlane, healthyControlPlane, treatedControlPlane int
	// replacing names the node whose turn it is to be replaced.
	replacing string
}

func countNodes(policy Policy, cluster Cluster) *nodeCounts {
	c := &nodeCounts{Policy: policy, Cluster: cluster}
	for _, node := range cluster.Nodes {
		if len(node.Results) > 0 {
			c.checked++
			if node.looksSick() {
				c.sick++
			}
		}
		if c.hasPlace(node.Record) {
			c.countTreated(node)
		}
		if c.awaitsReplacement(node) {
			c.replacing = node.Name
		}
		if node.ControlPlane {
			c.controlPlane++
			if node.Ready && !node.looksSick() {
				c.healthyControlPlane++
			}
		}
	}
	for _, deleted := range cluster.Deleted {
		c.countTreated(Node{ControlPlane: deleted.ControlPlane})
		if deleted.ControlPlane {
			c.controlPlane++
		}
	}
	return c
}

// hasPlace reports whether a node counts against the limit. One that is stuck does not, or it would end all repairs.
func (c *nodeCounts) hasPlace(r Record) bool {
	stalled := !r.Idle.IsZero() && !c.Now.Before(r.Idle.Add(c.RepairTimeout))
	return r.InTreatment() && r.Phase != GaveUp && r.Blocked == "" && !stalled
}

func (c *nodeCounts) countTreated(node Node) {
	c.treated++
	if node.ControlPlane {
		c.treatedControlPlane++
	}
}

// tooManySick reports whether the fault is more likely in the check, the network or the healer than in the nodes.
func (c *nodeCounts) tooManySick() bool { return c.sick*100 > c.checked*c.MaxSickPercent }

func (c *nodeCounts) halted() bool { return c.tooManySick() || c.Paused != "" }

func (c *nodeCounts) treatmentLimit() int { return max(1, len(c.Nodes)*c.MaxTreatedPercent/100) }

// holdMark returns why a node may not even be marked, or no Event.
func (p *planner) holdMark() Event {
	switch {
	case p.node.OptedOut:
		return Eventf(HeldOptedOut, "The node is sick, and a label or an annotation excludes it from healing.")
	case p.tooManySick():
		return Eventf(HeldTooManySick, "Nothing new is done while %d of %d checked nodes look sick.", p.sick, p.checked)
	}
	return Event{}
}

// holdTreatment returns why a node may not be cordoned, drained or repaired now, if so. It is asked before each step.
func (p *planner) holdTreatment() Event {
	if hold := p.holdMark(); hold.Reason != "" {
		return hold
	}
	entering := !p.hasPlace(p.Record)
	switch coolsUntil := p.Record.Recovered.Add(p.CoolDown); {
	case p.Paused != "":
		return Eventf(HeldPaused, "Healing is paused (%s), so the node only loses its VIPs.", p.Paused)
	case p.node.Silent && p.Cordoned && !p.Record.Cordoned:
		return Eventf(HeldMaintenance, "Somebody else has cordoned the node and it does not answer, so it may be off on "+
			"purpose. Uncordon it to have it repaired.")
	case p.drainMark() || p.foreignMark() && p.Cordoned && !p.Record.Cordoned:
		return Eventf(HeldMaintenance, "Somebody else has taken the node out of service (%q), so it is not repaired.", p.Mark)
	case p.ProviderOff != "":
		return Eventf(HeldProviderOff, "The provider takes no repairs: %s.", p.ProviderOff)
	case !p.Record.InTreatment() && p.Now.Before(coolsUntil):
		return Eventf(HeldCoolingDown, "The node was repaired a short while ago, and is not treated again before %s.",
			coolsUntil.Format(time.RFC3339))
	case p.node.ControlPlane && p.healthyControlPlane*2 <= p.controlPlane:
		return Eventf(HeldMajority, "Only %d of %d control-plane nodes are healthy, so a repair could cost the majority.",
			p.healthyControlPlane, p.controlPlane)
	case entering && p.node.ControlPlane && p.treatedControlPlane > 0:
		return Eventf(HeldControlPlaneBusy, "Another control-plane node is under treatment.")
	case p.Replace && p.anotherIsBeingReplaced():
		return Eventf(HeldReplacementBusy, "Another node is being replaced, and servers are replaced one at a time.")
	case entering && p.treated >= p.treatmentLimit():
		return Eventf(HeldTreatmentLimit, "The limit of nodes under treatment, %d of %d, is reached.",
			p.treatmentLimit(), len(p.Nodes))
	}
	return Event{}
}
