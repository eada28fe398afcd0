package healer

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

const notAnswered = "it has not answered yet"

// providerState is the provider's latest answer. It is replaced, never changed.
type providerState struct {
	asked time.Time
	// off says why the provider takes no repairs, or is empty.
	off      string
	outcomes provider.Outcomes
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
		before := state.off
		state.asked, state.off = time.Now(), ""
		if err := h.provider.Enabled(ctx); err != nil {
			state.off = err.Error()
			if state.off != before {
				h.log.Error(err, "The provider takes no repairs")
			}
		}
		h.metrics.providerEnabled.Set(oneIf(state.off == ""))
		h.providerState.Store(new(state))
	}
	if h.config.DryRun {
		return nil
	}
	state.outcomes, err = h.provider.Follow(ctx, h.wanted, h.openReplacements())
	h.providerState.Store(&state)
	if due && state.off == "" {
		err = errors.Join(err, h.provider.Report(ctx, h.faults))
	}
	return err
}

// openReplacements returns the replacements that the provider has taken and not concluded, as of the latest pass.
func (h *healer) openReplacements() (attempts []provider.Attempt) {
	latest := h.metrics.latest.Load()
	if latest == nil {
		return nil
	}
	for _, node := range latest.nodes {
		attempt := node.Record.Attempt
		isOpen := !attempt.Requested.IsZero() && attempt.Concluded.IsZero()
		if isOpen && h.policy.UnderReplacement(node) {
			attempts = append(attempts, provider.AttemptOf(node.Name, attempt.Started))
		}
	}
	return attempts
}

// wanted reports whether an attempt is the latest of a node that has yet to recover or to be replaced. Only the API
// server can say no.
func (h *healer) wanted(ctx context.Context, attempt provider.Attempt) (bool, error) {
	if underWay := h.underWay.Load(); underWay == nil || underWay.Has(attempt) {
		return true, nil
	}
	current := func(node *corev1.Node) bool {
		return provider.AttemptOf(node.Name, stateOf(node).Record.Attempt.Started) == attempt
	}
	cached := new(corev1.Node)
	if h.cache.Get(ctx, client.ObjectKey{Name: attempt.Node}, cached) == nil && current(cached) {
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
		if h.policy.UnderReplacement(node) {
			return provider.WhileReplacing()
		}
		if !node.Sick() {
			continue
		}
		failing := sets.KeySet(node.Record.Failing)
		for _, result := range node.Results {
			if result.Status == decide.Failing {
				failing.Insert(result.Check)
			}
		}
		faults[node.Name] = "recovering"
		if len(failing) > 0 {
			faults[node.Name] = strings.Join(sets.List(failing), ", ") + " fails"
		}
	}
	return faults
}
