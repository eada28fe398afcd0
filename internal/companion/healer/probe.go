package healer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// probeLoop probes every node once an interval, and the failing ones more often. It calls probed after each round.
func (h *healer) probeLoop(ctx context.Context, probed func()) {
	var lastRound time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		nodes, err := h.cachedNodes(ctx)
		if err != nil {
			h.logError(ctx, err)
			return
		}
		started := time.Now()
		round := started.Sub(lastRound) >= h.config.MonitorInterval || h.checker.Confirming()
		h.checker.Probe(ctx, nodes, round)
		if round && ctx.Err() == nil {
			lastRound = started
			h.metrics.rounds.Observe(time.Since(started).Seconds())
			probed()
		}
	}, h.config.RecheckInterval)
}
