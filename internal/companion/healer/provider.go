package healer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

const notAnswered = "it has not answered yet"

// providerState is the provider's latest word. It is replaced, never changed.
type providerState struct {
	asked    time.Time
	disabled error
	outcomes map[provider.Attempt]decide.Outcome
}

func (s *providerState) off() string {
	switch {
	case s.asked.IsZero():
		return notAnswered
	case s.disabled != nil:
		return s.disabled.Error()
	}
	return ""
}

func (h *healer) providerLoop(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		requests, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		h.logError(ctx, h.pollProvider(requests))
	}, h.config.RecheckInterval)
}

func (h *healer) pollProvider(ctx context.Context) (err error) {
	state := *h.providerState.Load()
	due := time.Since(state.asked) >= h.config.MonitorInterval
	if due {
		state.asked, state.disabled = time.Now(), h.provider.Enabled(ctx)
		h.metrics.providerEnabled.Set(oneIf(state.disabled == nil))
		if before := h.providerState.Swap(new(state)); state.disabled != nil && (before.disabled == nil || before.off() != state.off()) {
			h.log.Error(state.disabled, "The provider takes no repairs")
		}
	}
	if h.config.DryRun {
		return nil
	}
	state.outcomes, err = h.provider.Follow(ctx, func(attempt provider.Attempt) (bool, error) { return h.wanted(ctx, attempt) })
	h.providerState.Store(&state)
	if state.off() != "" {
		return nil // The cause has been logged once, above.
	}
	if due {
		err = errors.Join(err, h.provider.Report(ctx, h.faults))
	}
	return err
}

// wanted reports whether an attempt is the latest of a node that has yet to recover. Only the API server can say no.
func (h *healer) wanted(ctx context.Context, attempt provider.Attempt) (bool, error) {
	current := func(node *corev1.Node) bool {
		return provider.AttemptOf(node.Name, stateOf(node).Record.Attempt.Started) == attempt
	}
	if cached := new(corev1.Node); h.cache.Get(ctx, client.ObjectKey{Name: attempt.Node}, cached) == nil && current(cached) {
		return true, nil
	}
	node, err := h.api.CoreV1().Nodes().Get(ctx, attempt.Node, metav1.GetOptions{})
	return err == nil && current(node), client.IgnoreNotFound(err)
}

// faults says what is wrong with the cluster, by node.
func (h *healer) faults(ctx context.Context) map[string]string {
	objects, err := h.liveNodes(ctx)
	if err != nil {
		h.logError(ctx, err)
		return map[string]string{"api": "error"}
	}
	faults := map[string]string{}
	for _, node := range h.describe(objects, time.Now()) {
		if !node.Sick() {
			continue
		}
		failing := slices.Collect(maps.Keys(node.Record.Failing))
		for _, result := range node.Results {
			if result.Status == decide.Failing {
				failing = append(failing, result.Check)
			}
		}
		slices.Sort(failing)
		if faults[node.Name] = "recovering"; len(failing) > 0 {
			faults[node.Name] = strings.Join(slices.Compact(failing), ", ") + " fails"
		}
	}
	return faults
}
