package healer

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

// task is a node's work in progress. It writes nothing to the Node.
type task struct {
	work   decide.Work
	cancel context.CancelFunc
	// result is set when the work ends.
	result atomic.Pointer[taskResult]
}

type taskResult struct {
	err error
	// hostPathPod is a pod that the work saw writing to the node's own disk.
	hostPathPod string
}

// errTryAgain has a task started again, once the safety rules have been asked again. Any other error blocks the node.
var errTryAgain = errors.New("try again")

// pollTask notes in the node the work that has been done, or why it could not be.
func (e *nodeEntry) pollTask(node *decide.Node) {
	if e.task == nil || e.task.result.Load() == nil {
		return
	}
	result := e.task.result.Load()
	node.FoundHostPathPod = result.hostPathPod
	switch {
	case result.err == nil:
		node.Done = e.task.work
	case errors.Is(result.err, errTryAgain):
		e.stopTask()
	default:
		node.Blocked = notice.Clip(result.err.Error())
	}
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
	w := &worker{healer: h, api: h.newAPI(), node: node.DeepCopy()}
	go func() {
		var result taskResult
		switch {
		case work == decide.Vet:
			result.hostPathPod, result.err = w.vet(ctx, request.Replace)
		case h.config.DryRun:
			h.log.Info("Skipping the "+string(work), "node", w.node.Name)
		case work == decide.Drain:
			result.err = w.drain(ctx)
		default:
			result.err = w.repair(ctx, request)
		}
		if ctx.Err() == nil {
			t.result.Store(&result)
		}
	}()
	return t
}

// worker does the tasks of one node.
type worker struct {
	*healer
	// api is its own, so that polling a node's pods cannot hold up another node's mark.
	api  kubernetes.Interface
	node *corev1.Node
}

// vet leaves the disruption budgets to the drain, which may get through them pod by pod.
// It also looks for a pod with a hostPath volume, which a later attempt could not see after the drain.
func (w *worker) vet(ctx context.Context, replace bool) (hostPathPod string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods, err := w.workloadPods(ctx)
	if err != nil {
		return "", err
	}
	return findHostPathPod(pods), cmp.Or(
		w.findRival(ctx), w.provider.Permits(ctx, w.node, replace), w.guardDisks(ctx, replace), w.guardPods(ctx, false))
}

func (w *worker) repair(ctx context.Context, request provider.Request) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var action string
	// The last answers may be a whole drain old.
	err := cmp.Or(w.provider.Enabled(limited), w.findRival(limited),
		w.guardDisks(limited, request.Replace), w.guardPods(limited, true))
	if err == nil {
		action, err = w.provider.Repair(limited, w.node, request)
	}
	_, refused := errors.AsType[provider.Refusal](err)
	switch {
	case err == nil:
		w.emit(w.node, decide.Eventf(decide.ReasonRepairRequested, "Attempt %d of at most %d: %s.",
			request.Number, w.policy.MaxAttempts, action))
	// After any other error the repair may be under way, so the node keeps its place for a while.
	case !refused && ctx.Err() == nil && time.Since(request.Started) < max(w.policy.RepairTimeout, requestTimeout):
		w.emit(w.node, decide.Eventf(decide.ReasonProviderError,
			"The request for a repair failed, and is tried again later: %v", err))
		pause(ctx, w.config.MonitorInterval)
		return errTryAgain
	}
	return err
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
