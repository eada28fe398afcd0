package healer

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

// emit logs a step, counts it, and records it as an Event on the Node.
func (h *healer) emit(node *corev1.Node, event decide.Event) {
	reason, message := string(event.Reason), strings.TrimSpace(event.Message)
	h.log.Info(message, "node", node.Name, "reason", reason)
	h.metrics.events.WithLabelValues(reason).Inc()
	if !h.config.DryRun {
		notice.Notice{Warning: event.Reason.Warning(), Reason: reason, Note: message}.Emit(h.events, node, "Heal")
	}
}

// emitProblems gives a standing problem one Event when it arises, however its message changes.
func (h *healer) emitProblems(object *corev1.Node, node decide.Node, hold decide.Event) {
	problems := map[decide.Reason]decide.Event{}
	// The provider's first answer is moments away, and may be a better reason or none.
	if hold.Reason != "" && !strings.Contains(hold.Message, notAnswered) {
		problems[hold.Reason] = hold
	}
	if i := slices.IndexFunc(node.Results, decide.Result.Inconclusive); i >= 0 {
		result := node.Results[i]
		event := decide.Eventf(decide.ReasonInconclusive, "The check of %s %s.", result.Check, result.Detail)
		problems[event.Reason] = event
	}
	for _, reason := range h.problems.Update(client.ObjectKeyFromObject(object), slices.Collect(maps.Keys(problems))...) {
		h.emit(object, problems[reason])
	}
}

// logError stays quiet about what a shutdown causes.
func (h *healer) logError(ctx context.Context, err error) {
	if err != nil && ctx.Err() != context.Canceled {
		h.metrics.errors.Inc()
		h.log.Error(err, "Trying again later")
	}
}
