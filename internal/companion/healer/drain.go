package healer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/check"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

// A dead kubelet never confirms that a pod has ended, so a pod this far past its grace period is not waited for.
const overdueSeconds = 1

// drain readies the node for its repair. What it cannot do in time it reports, and unless that would cost data or
// break a budget, the repair goes ahead.
func (w *worker) drain(ctx context.Context) error {
	if err := w.awaitVIPs(ctx); err != nil && ctx.Err() == nil {
		w.emit(w.node, decide.Eventf(decide.ReasonVIPsRemain, "Going ahead after %s: %v", w.config.EvacuationTimeout, err))
	}
	if check.IsControlPlane(w.node) {
		return w.guardPods(ctx, true)
	}
	drainErr := w.retry(ctx, w.config.DrainTimeout, func(ctx context.Context) error {
		pods, _, err := w.listPods(ctx)
		err = cmp.Or(err, w.guardPods(ctx, false))
		if err != nil {
			return err
		}
		// Such pods are left only on a node that does not answer. Their data may survive its reboot.
		return w.helper(ctx).DeleteOrEvictPods(slices.DeleteFunc(pods, w.hasProtectedScratchData))
	})
	err := w.guardPods(ctx, true)
	event := w.account(ctx, drainErr)
	if err == nil && ctx.Err() == nil {
		w.emit(w.node, event)
	}
	return err
}

// account says which pods are still there, and why.
func (w *worker) account(ctx context.Context, drainErr error) decide.Event {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods, ownerless, listErr := w.listPods(ctx)
	var left []string
	for _, pod := range pods {
		why := "not evicted; is there a disruption budget?"
		switch {
		case pod.DeletionTimestamp != nil:
			why = "terminating"
		case w.hasProtectedScratchData(pod):
			why = "an eviction would delete its data"
		}
		left = append(left, fmt.Sprintf("%s/%s (%s)", pod.Namespace, pod.Name, why))
	}
	for _, pod := range ownerless {
		left = append(left, pod.Namespace+"/"+pod.Name+" (nothing would replace it)")
	}
	if err := errors.Join(drainErr, listErr); err != nil {
		return decide.Eventf(decide.ReasonDrainIncomplete, "Going ahead after an unfinished drain (%v). Pods left: %s", err,
			strings.Join(left, ", "))
	}
	if len(left) > 0 {
		return decide.Eventf(decide.ReasonDrainIncomplete, "Going ahead. Pods left: %s", strings.Join(left, ", "))
	}
	return decide.Eventf(decide.ReasonDrained, "The node's pods have been evicted.")
}

// retry returns nil as soon as try does, or else its last complaint that the timeout did not cause.
func (w *worker) retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	// With a deadline in the context, the rate limiter would fail requests before it came.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(timeout, cancel).Stop()
	complaint := errors.New("the time ran out")
	for ; ctx.Err() == nil; pause(ctx, min(time.Second, w.config.RecheckInterval)) {
		if err := try(ctx); err == nil {
			return nil
		} else if ctx.Err() == nil {
			complaint = err
		}
	}
	return complaint
}

// listPods returns the pods to evict, and the running ones that have no controller.
func (w *worker) listPods(ctx context.Context) (evictable, ownerless []corev1.Pod, err error) {
	list, errs := w.helper(ctx).GetPodsForDeletion(w.node.Name)
	if len(errs) > 0 {
		return nil, nil, errors.Join(errs...)
	}
	for _, pod := range list.Pods() {
		if metav1.GetControllerOf(&pod) != nil || pod.Status.Phase == corev1.PodSucceeded ||
			pod.Status.Phase == corev1.PodFailed {
			evictable = append(evictable, pod)
		} else {
			ownerless = append(ownerless, pod)
		}
	}
	return evictable, ownerless, nil
}

func (w *worker) helper(ctx context.Context) *drain.Helper {
	return &drain.Helper{
		Ctx:                             ctx,
		Client:                          w.api,
		GracePeriodSeconds:              -1,
		IgnoreAllDaemonSets:             true,
		DeleteEmptyDirData:              true, // guardPods decides
		SkipWaitForDeleteTimeoutSeconds: overdueSeconds,
		EvictErrorRetryDelay:            w.config.RecheckInterval,
		Out:                             io.Discard,
		ErrOut:                          io.Discard,
		// Without Force, one ownerless pod would stop the whole drain. listPods spares it.
		Force: true,
	}
}
