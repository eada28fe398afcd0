package healer

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// task is a node's work in progress. It writes nothing to the Node.
type task struct {
	work   decide.Work
	cancel context.CancelFunc
	// A failed task is started again, once the safety rules have been asked again.
	succeeded, failed atomic.Bool
}

// pollTask returns the work that has been done, if any.
func (e *nodeEntry) pollTask() decide.Work {
	switch {
	case e.task == nil:
	case e.task.failed.Load():
		e.stopTask()
	case e.task.succeeded.Load():
		return e.task.work
	}
	return ""
}

func (e *nodeEntry) needsTask(work decide.Work) bool {
	return work != "" && (e.task == nil || e.task.work != work)
}

func (e *nodeEntry) stopTask() {
	if e.task != nil {
		e.task.cancel()
		e.task = nil
	}
}

func (h *healer) startTask(ctx context.Context, node *corev1.Node, work decide.Work, request provider.Request) *task {
	t := &task{work: work}
	ctx, t.cancel = context.WithCancel(ctx)
	node = node.DeepCopy()
	go func() {
		switch {
		case h.config.DryRun:
			h.log.Info("Skipping the "+string(t.work), "node", node.Name)
		case t.work == decide.Drain:
			(&drainer{healer: h, api: h.newAPI(), node: node}).run(ctx)
		case !h.repair(ctx, node, request):
			pause(ctx, h.config.MonitorInterval)
			t.failed.Store(true)
			return
		}
		t.succeeded.Store(ctx.Err() == nil)
	}()
	return t
}

func (h *healer) repair(ctx context.Context, node *corev1.Node, request provider.Request) (requested bool) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var action string
	// The last answer may be a whole interval old.
	err := h.provider.Enabled(limited)
	if err == nil {
		action, err = h.provider.Repair(limited, node, request)
	}
	switch {
	case err == nil:
		h.emit(node, decide.Eventf(decide.ReasonRepairRequested, "Attempt %d of at most %d: %s.",
			request.Number, h.policy.MaxAttempts, action))
	case ctx.Err() == nil:
		h.emit(node, decide.Eventf(decide.ReasonProviderError,
			"The request for a repair failed, and is tried again later: %v", err))
	}
	return err == nil
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
