package healer

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/healer/check"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/healer/triage"
)

// A dead kubelet never confirms that a pod has ended, so a pod this far past its grace period is not waited for.
const overdueSeconds = 1

// drain readies a node for its repair. What it cannot do in time it reports, and the repair goes ahead.
func (h *healer) drain(ctx context.Context, node *corev1.Node) {
	if err := h.awaitVIPs(ctx, node); ctx.Err() != nil {
		return
	} else if err != nil {
		h.tell(node, triage.Notef(triage.ReasonVIPsRemain, "Going ahead after %s: %v", h.config.EvacuationTimeout, err))
	}
	if check.IsControlPlane(node) {
		return
	}
	var ownerless []string
	err := h.retry(ctx, h.config.DrainTimeout, func(ctx context.Context) (err error) {
		ownerless, err = h.evict(ctx, node.Name)
		return err
	})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		h.tell(node, triage.Notef(triage.ReasonDrainIncomplete, "Going ahead after %s: %v", h.config.DrainTimeout, err))
	case len(ownerless) > 0:
		h.tell(node, triage.Notef(triage.ReasonDrainIncomplete, "These pods stay, because nothing would replace them: %s", strings.Join(ownerless, ", ")))
	default:
		h.tell(node, triage.Notef(triage.ReasonDrained, "The node's pods have been evicted."))
	}
}

// retry returns nil as soon as try does, or else its last complaint that the deadline did not cause.
func (h *healer) retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) (complaint error) {
	_ = wait.PollUntilContextTimeout(ctx, min(time.Second, h.config.RecheckInterval), timeout, true, func(ctx context.Context) (bool, error) {
		err := try(ctx)
		if complaint == nil || err == nil || ctx.Err() == nil {
			complaint = err
		}
		return err == nil, nil
	})
	return complaint
}

// evict empties a node, but for its DaemonSet pods, its mirror pods, and the ownerless pods that it returns.
func (h *healer) evict(ctx context.Context, node string) (ownerless []string, err error) {
	helper := &drain.Helper{
		Ctx:                             ctx,
		Client:                          h.api,
		GracePeriodSeconds:              -1,
		IgnoreAllDaemonSets:             true,
		DeleteEmptyDirData:              true,
		SkipWaitForDeleteTimeoutSeconds: overdueSeconds,
		EvictErrorRetryDelay:            h.config.RecheckInterval,
		Out:                             io.Discard,
		ErrOut:                          io.Discard,
		// Without Force, one ownerless pod would stop the whole drain. The filter then spares it.
		Force: true,
		AdditionalFilters: []drain.PodFilter{func(pod corev1.Pod) drain.PodDeleteStatus {
			if metav1.GetControllerOf(&pod) != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
				return drain.MakePodDeleteStatusOkay()
			}
			ownerless = append(ownerless, pod.Namespace+"/"+pod.Name)
			return drain.MakePodDeleteStatusSkip()
		}},
	}
	list, errs := helper.GetPodsForDeletion(node)
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return ownerless, helper.DeleteOrEvictPods(list.Pods())
}
