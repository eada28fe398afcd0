package healer

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

// The API server refuses an Event with a longer event.
const maxNote = 1024

// emit logs a step, counts it, and records it as an Event on the Node.
func (h *healer) emit(node *corev1.Node, event decide.Event) {
	text := strings.TrimSpace(event.Message)
	h.log.Info(text, "node", node.Name, "reason", event.Reason)
	h.metrics.events.WithLabelValues(string(event.Reason)).Inc()
	if h.config.DryRun {
		return
	}
	if len(text) > maxNote {
		text = text[:maxNote-len("...")] + "..."
	}
	eventType := corev1.EventTypeNormal
	if event.Reason.Warning() {
		eventType = corev1.EventTypeWarning
	}
	h.events.Eventf(node, nil, eventType, string(event.Reason), "Heal", "%s", strings.ToValidUTF8(text, ""))
}

// emitProblems gives a standing problem one Event, when it arises.
func (h *healer) emitProblems(object *corev1.Node, nodeEntry *nodeEntry, node decide.Node, plan decide.Plan) {
	var standing map[decide.Reason]bool
	stands := func(event decide.Event) {
		if !nodeEntry.told[event.Reason] && !standing[event.Reason] {
			h.emit(object, event)
		}
		if standing == nil {
			standing = map[decide.Reason]bool{}
		}
		standing[event.Reason] = true
	}
	// The provider's first answer is moments away, and may be a better reason or none.
	if plan.Hold.Reason != "" && !strings.Contains(plan.Hold.Message, notAnswered) {
		stands(plan.Hold)
	}
	for _, result := range node.Results {
		if result.Status == decide.Unknown && result.Detail != "" {
			stands(decide.Eventf(decide.ReasonInconclusive, "The check of %s %s.", result.Check, result.Detail))
		}
	}
	nodeEntry.told = standing
}

// logError stays quiet about what a shutdown causes.
func (h *healer) logError(ctx context.Context, err error) {
	if err != nil && ctx.Err() != context.Canceled {
		h.metrics.errors.Inc()
		h.log.Error(err, "Trying again later")
	}
}
