package evacuate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// BudgetsOf returns the disruption budgets that the API server would consult.
func BudgetsOf(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) (guards []policyv1.PodDisruptionBudget) {
	unguarded := []corev1.PodPhase{corev1.PodPending, corev1.PodSucceeded, corev1.PodFailed}
	if pod.DeletionTimestamp != nil || slices.Contains(unguarded, pod.Status.Phase) {
		return nil
	}
	for _, budget := range budgets {
		if budget.Namespace != pod.Namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			guards = append(guards, budget)
		}
	}
	return guards
}
