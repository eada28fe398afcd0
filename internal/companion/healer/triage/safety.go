package triage

import "time"

// ward counts the nodes for the rules that look at the whole cluster.
type ward struct {
	Policy
	Cluster
	checked, sick, treated                               int
	controlPlane, soundControlPlane, treatedControlPlane int
}

func newWard(policy Policy, cluster Cluster) *ward {
	w := &ward{Policy: policy, Cluster: cluster}
	for _, node := range cluster.Nodes {
		if len(node.Results) > 0 {
			w.checked++
			if node.looksSick() {
				w.sick++
			}
		}
		if node.Record.InTreatment() {
			w.admit(node)
		}
		if node.ControlPlane {
			w.controlPlane++
			if node.Ready && !node.looksSick() {
				w.soundControlPlane++
			}
		}
	}
	for _, vacancy := range cluster.Vacancies {
		if w.admit(Node{ControlPlane: vacancy.ControlPlane}); vacancy.ControlPlane {
			w.controlPlane++
		}
	}
	return w
}

func (w *ward) admit(node Node) {
	w.treated++
	if node.ControlPlane {
		w.treatedControlPlane++
	}
}

// storm reports whether the fault is more likely in the check, the network or the healer than in the nodes.
func (w *ward) storm() bool { return w.sick*100 > w.checked*w.MaxSickPercent }

func (w *ward) treatmentLimit() int { return max(1, len(w.Nodes)*w.MaxTreatedPercent/100) }

// holdMark returns why a node may not even be marked, or no Note.
func (t *turn) holdMark() Note {
	switch {
	case t.node.OptedOut:
		return Notef(HeldOptedOut, "The node is sick, and a label excludes it from healing.")
	case t.storm():
		return Notef(HeldTooManySick, "Nothing new is done while %d of %d checked nodes look sick.", t.sick, t.checked)
	}
	return Note{}
}

// holdTreatment returns why a node may not be cordoned, drained or repaired now, or no Note. It is asked again before each step.
func (t *turn) holdTreatment() Note {
	if hold := t.holdMark(); hold.Reason != "" {
		return hold
	}
	entering := !t.Record.InTreatment()
	switch coolsUntil := t.Record.Recovered.Add(t.CoolDown); {
	case t.drainMark() || t.foreignMark() && t.Cordoned && !t.Record.Cordoned:
		return Notef(HeldMaintenance, "Somebody else has taken the node out of service (%q), so it is not repaired.", t.Mark)
	case t.ProviderOff != "":
		return Notef(HeldProviderOff, "The provider takes no repairs: %s.", t.ProviderOff)
	case entering && t.Now.Before(coolsUntil):
		return Notef(HeldCoolingDown, "The node was repaired a short while ago, and is not treated again before %s.", coolsUntil.Format(time.RFC3339))
	case t.node.ControlPlane && t.soundControlPlane*2 <= t.controlPlane:
		return Notef(HeldMajority, "Only %d of %d control-plane nodes are healthy, so a repair could cost the majority.", t.soundControlPlane, t.controlPlane)
	case entering && t.node.ControlPlane && t.treatedControlPlane > 0:
		return Notef(HeldControlPlaneBusy, "Another control-plane node is under treatment.")
	case entering && t.treated >= t.treatmentLimit():
		return Notef(HeldTreatmentLimit, "The limit of nodes under treatment, %d of %d, is reached.", t.treatmentLimit(), len(t.Nodes))
	}
	return Note{}
}
