package healer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/check"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

// A dead kubelet never confirms that a pod has ended, so a pod this far past its grace period is not waited for.
const overdueSeconds = 1

// drainer readies one node for its repair. What it cannot do in time it reports, and the repair goes ahead.
type drainer struct {
	*healer
	// api is its own, so that polling a node's pods cannot hold up another node's mark.
	api  kubernetes.Interface
	node *corev1.Node
}

func (d *drainer) run(ctx context.Context) {
	if err := d.awaitVIPs(ctx); err != nil && ctx.Err() == nil {
		d.emit(d.node, decide.Eventf(decide.ReasonVIPsRemain, "Going ahead after %s: %v", d.config.EvacuationTimeout, err))
	}
	if ctx.Err() != nil || check.IsControlPlane(d.node) {
		return
	}
	err := d.retry(ctx, d.config.DrainTimeout, func(ctx context.Context) error {
		pods, _, err := d.listPods(ctx)
		if err != nil {
			return err
		}
		return d.helper(ctx).DeleteOrEvictPods(pods)
	})
	if event := d.account(ctx, err); ctx.Err() == nil {
		d.emit(d.node, event)
	}
}

// account says which pods are still there, and why.
func (d *drainer) account(ctx context.Context, drainErr error) decide.Event {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods, ownerless, listErr := d.listPods(ctx)
	var left []string
	for _, pod := range pods {
		why := "not evicted; is there a disruption budget?"
		if pod.DeletionTimestamp != nil {
			why = "terminating"
		}
		left = append(left, fmt.Sprintf("%s/%s (%s)", pod.Namespace, pod.Name, why))
	}
	for _, name := range ownerless {
		left = append(left, name+" (nothing would replace it)")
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
func (d *drainer) retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	// With a deadline in the context, the rate limiter would fail requests before it came.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(timeout, cancel).Stop()
	complaint := errors.New("the time ran out")
	for ; ctx.Err() == nil; pause(ctx, min(time.Second, d.config.RecheckInterval)) {
		if err := try(ctx); err == nil {
			return nil
		} else if ctx.Err() == nil {
			complaint = err
		}
	}
	return complaint
}

// listPods returns the pods to evict, and the names of the running ones that have no controller.
func (d *drainer) listPods(ctx context.Context) (evictable []corev1.Pod, ownerless []string, err error) {
	list, errs := d.helper(ctx).GetPodsForDeletion(d.node.Name)
	if len(errs) > 0 {
		return nil, nil, errors.Join(errs...)
	}
	for _, pod := range list.Pods() {
		if metav1.GetControllerOf(&pod) != nil || pod.Status.Phase == corev1.PodSucceeded ||
			pod.Status.Phase == corev1.PodFailed {
			evictable = append(evictable, pod)
		} else {
			ownerless = append(ownerless, pod.Namespace+"/"+pod.Name)
		}
	}
	return evictable, ownerless, nil
}

func (d *drainer) helper(ctx context.Context) *drain.Helper {
	return &drain.Helper{
		Ctx:                             ctx,
		Client:                          d.api,
		GracePeriodSeconds:              -1,
		IgnoreAllDaemonSets:             true,
		DeleteEmptyDirData:              true,
		SkipWaitForDeleteTimeoutSeconds: overdueSeconds,
		EvictErrorRetryDelay:            d.config.RecheckInterval,
		Out:                             io.Discard,
		ErrOut:                          io.Discard,
		// Without Force, one ownerless pod would stop the whole drain. listPods spares it.
		Force: true,
	}
}
