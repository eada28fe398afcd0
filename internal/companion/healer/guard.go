package healer

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/evacuate"
)

func isEnding(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// hasProtectedScratchData reports whether the pod has data that ends with it, and that the config does not give up.
func (w *worker) hasProtectedScratchData(pod corev1.Pod) bool {
	endsWithPod := func(volume corev1.Volume) bool { return volume.EmptyDir != nil || volume.Ephemeral != nil }
	return !w.config.Safety.DeleteEmptyDirData && !isEnding(pod) && slices.ContainsFunc(pod.Spec.Volumes, endsWithPod)
}

func (w *worker) guardScratchData(situation string, pods []corev1.Pod) error {
	i := slices.IndexFunc(pods, w.hasProtectedScratchData)
	if i < 0 {
		return nil
	}
	return provider.Refuse("%s, and pod %s/%s has data in an emptyDir or ephemeral volume; delete the pod, "+
		"or set safety.delete-emptydir-data", situation, pods[i].Namespace, pods[i].Name)
}

// guardPods refuses if a repair would cost the data of a pod on the node, or break its budget. The pods of a node
// that does not answer serve nobody, and only a reboot can bring them back.
func (w *worker) guardPods(ctx context.Context, withBudgets bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := w.api.CoreV1().Nodes().Get(ctx, w.node.Name, metav1.GetOptions{})
	if err != nil || readiness(node) == corev1.ConditionUnknown {
		return err
	}
	evictable, ownerless, err := w.listPods(ctx)
	pods := slices.DeleteFunc(append(evictable, ownerless...), isEnding)
	if refusal := w.guardScratchData("the node still answers", pods); refusal != nil {
		return refusal
	}
	if err != nil || len(pods) == 0 || !withBudgets || w.config.Safety.OverrideDisruptionBudgets {
		return err
	}
	budgets, err := w.api.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing disruption budgets: %w", err)
	}
	disrupted := map[string]int32{}
	for _, pod := range slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !podutils.IsPodReady(&pod) }) {
		for _, budget := range evacuate.BudgetsOf(&pod, budgets.Items) {
			name := budget.Namespace + "/" + budget.Name
			disrupted[name]++
			if disrupted[name] > budget.Status.DisruptionsAllowed {
				return provider.Refuse("the node still answers, and the disruption budget %s cannot spare pod %s; "+
					"make room in it, or set safety.override-disruption-budgets", name, pod.Name)
			}
		}
	}
	return nil
}
