package healer

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/triage"
)

// The API server refuses an Event with a longer note.
const maxNote = 1024

// tell logs a step, counts it, and records it as an Event on the Node.
func (h *healer) tell(node *corev1.Node, note triage.Note) {
	text := strings.TrimSpace(note.Text)
	h.log.Info(text, "node", node.Name, "reason", note.Reason)
	h.metrics.events.WithLabelValues(string(note.Reason)).Inc()
	if h.config.DryRun {
		return
	}
	if len(text) > maxNote {
		text = text[:maxNote-len("...")] + "..."
	}
	eventType := corev1.EventTypeNormal
	if note.Reason.Warning() {
		eventType = corev1.EventTypeWarning
	}
	h.events.Eventf(node, nil, eventType, string(note.Reason), "Heal", "%s", strings.ToValidUTF8(text, ""))
}

// tellProblems gives a standing problem one Event, when it arises.
func (h *healer) tellProblems(object *corev1.Node, patient *patient, node triage.Node, plan triage.Plan) {
	var standing map[triage.Reason]bool
	stands := func(note triage.Note) {
		if !patient.told[note.Reason] && !standing[note.Reason] {
			h.tell(object, note)
		}
		if standing == nil {
			standing = map[triage.Reason]bool{}
		}
		standing[note.Reason] = true
	}
	// The provider's first answer is moments away, and may be a better reason or none.
	if plan.Hold.Reason != "" && !strings.Contains(plan.Hold.Text, notAnswered) {
		stands(plan.Hold)
	}
	for _, result := range node.Results {
		if result.Status == triage.Unknown && result.Detail != "" {
			stands(triage.Notef(triage.ReasonInconclusive, "The check of %s %s.", result.Check, result.Detail))
		}
	}
	patient.told = standing
}

// logError stays quiet about what a shutdown causes.
func (h *healer) logError(ctx context.Context, err error) {
	if err != nil && ctx.Err() != context.Canceled {
		h.metrics.errors.Inc()
		h.log.Error(err, "Trying again later")
	}
}
