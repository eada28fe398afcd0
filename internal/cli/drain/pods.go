package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
)

const (
	roundInterval = time.Second
	parallelCalls = 16
)

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// choosePods applies kubectl's rules, whose complaints name the flag that overrides them.
func (r *Run) choosePods(ctx context.Context) (pods []corev1.Pod, notes, obstacles []string, err error) {
	helper := r.Pods
	helper.Ctx, helper.Out, helper.ErrOut = ctx, io.Discard, io.Discard
	for _, node := range r.nodes {
		chosen, problems := helper.GetPodsForDeletion(node)
		if chosen == nil {
			return nil, nil, nil, fmt.Errorf("listing the pods of node %s: %w", node, errors.Join(problems...))
		}
		for _, problem := range problems {
			obstacles = append(obstacles, problem.Error())
		}
		if warnings := chosen.Warnings(); warnings != "" {
			notes = append(notes, fmt.Sprintf("On %s: %s", node, warnings))
		}
		pods = append(pods, chosen.Pods()...)
	}
	return pods, notes, obstacles, nil
}

// removal is a pod that has yet to go. kubectl's own loop cannot say which budget it waits for.
type removal struct {
	pod corev1.Pod
	// status is why it is still there, and final is set if waiting will not change that.
	status string
	final  bool
}

// evictPods tries every pod, and then reports all those that are left.
func (r *Run) evictPods(ctx context.Context) error {
	// Pods may have come between the plan and the cordon.
	pods, _, obstacles, err := r.choosePods(ctx)
	if err != nil {
		return err
	}
	if len(obstacles) > 0 {
		return &report.Refusal{Reasons: obstacles}
	}
	left := map[types.UID]*removal{}
	for _, pod := range pods {
		left[pod.UID] = &removal{pod: pod}
	}
	err = wait.PollUntilContextCancel(ctx, roundInterval, true, func(ctx context.Context) (bool, error) {
		r.round(ctx, left)
		return !slices.ContainsFunc(slices.Collect(maps.Values(left)), func(m *removal) bool { return !m.final }), nil
	})
	var reasons []string
	for _, m := range left {
		reasons = append(reasons, fmt.Sprintf("pod %s, which %s", podName(&m.pod), m.status))
	}
	slices.Sort(reasons)
	switch {
	case len(left) == 0:
		return nil
	case err != nil:
		return r.stopped(ctx, reasons)
	}
	return &report.Refusal{Reasons: append([]string{"could not remove:"}, reasons...)}
}

// round forgets the pods that have gone, and asks for the removal of the others.
func (r *Run) round(ctx context.Context, left map[types.UID]*removal) {
	present, unreachable, err := r.readNodes(ctx)
	if err != nil {
		// The node that is being drained may run the API server that we talk to.
		if ctx.Err() == nil {
			r.say("Will try again: %v", err)
		}
		return
	}
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	before := map[*removal]string{}
	for uid, m := range left {
		pod, exists := present[uid]
		skipAfter := time.Duration(r.Pods.SkipWaitForDeleteTimeoutSeconds) * time.Second
		if !exists || pod.DeletionTimestamp != nil && skipAfter > 0 && time.Since(pod.DeletionTimestamp.Time) > skipAfter {
			delete(left, uid)
			r.say("Pod %s is %s.", podName(&m.pod), map[bool]string{false: "gone", true: "no longer waited for"}[exists])
			continue
		}
		before[m] = m.status
		switch {
		case pod.DeletionTimestamp != nil && unreachable[pod.Spec.NodeName] && skipAfter <= 0:
			m.status, m.final = "cannot be confirmed stopped while its node is unreachable "+
				"(use --skip-wait-for-delete-timeout=1 to override)", true
		case pod.DeletionTimestamp != nil && len(pod.Finalizers) > 0:
			m.status = "is terminating, and has the finalizers " + strings.Join(pod.Finalizers, ", ")
		case pod.DeletionTimestamp != nil:
			m.status = terminating
		case !m.final:
			calls.Go(func() error {
				err := r.remove(ctx, &m.pod)
				if ctx.Err() == nil {
					m.status, m.final = outcome(err)
				}
				return nil
			})
		}
	}
	_ = calls.Wait() // the calls return no error
	byName := func(a, b *removal) int { return strings.Compare(podName(&a.pod), podName(&b.pod)) }
	for _, m := range slices.SortedFunc(maps.Keys(before), byName) {
		if m.status != before[m] {
			r.say("Pod %s %s.", podName(&m.pod), m.status)
		}
	}
}

func (r *Run) readNodes(ctx context.Context) (pods map[types.UID]corev1.Pod, unreachable map[string]bool, err error) {
	pods, unreachable = map[types.UID]corev1.Pod{}, map[string]bool{}
	for _, name := range r.nodes {
		node, err := r.live.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, err
		}
		unreachable[name] = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
		})
		list, err := r.live.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
		if err != nil {
			return nil, nil, err
		}
		for _, pod := range list.Items {
			pods[pod.UID] = pod
		}
	}
	return pods, unreachable, nil
}

// remove names the pod's UID, so that it cannot hit a StatefulSet's replacement on another node.
func (r *Run) remove(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if r.Pods.GracePeriodSeconds >= 0 {
		options.GracePeriodSeconds = ptr.To(int64(r.Pods.GracePeriodSeconds))
	}
	if r.DryRun != DryRunNone {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if r.Pods.DisableEviction {
		return r.live.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}
	eviction := &policyv1.Eviction{DeleteOptions: &options}
	eviction.Namespace, eviction.Name = pod.Namespace, pod.Name
	// Left to retry a refusal by itself, the client would sit on it in silence.
	return r.live.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
}

const terminating = "is terminating"

func outcome(err error) (status string, final bool) {
	if cause, guarded := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); guarded {
		return "has to wait: " + strings.Replace(cause.Message, "The disruption budget", "disruption budget", 1), false
	}
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return terminating, false
	case apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsInvalid(err):
		return fmt.Sprintf("was refused: %v", err), true
	}
	return fmt.Sprintf("will be tried again: %v", err), false
}

// finishDryRun ends a dry run. With DryRunServer it has the API server judge each removal.
func (r *Run) finishDryRun(ctx context.Context, p *plan) error {
	var refused []string
	for _, pod := range p.pods {
		if r.DryRun != DryRunServer {
			break
		}
		switch status, final := outcome(r.remove(ctx, &pod)); {
		case final:
			refused = append(refused, fmt.Sprintf("pod %s %s", podName(&pod), status))
		case status != terminating:
			r.say("Pod %s %s.", podName(&pod), status)
		}
	}
	r.say("This was a dry run. Nothing was changed.")
	if len(refused) > 0 {
		return &report.Refusal{Reasons: refused}
	}
	return ctx.Err()
}
