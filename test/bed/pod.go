package bed

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PodAnnotation keeps a VIP with a pod even under policy Cluster.
const PodAnnotation = "kubeVipBalanceIP"

const appLabel = "app"

// PodSpec describes a running pod.
type PodSpec struct {
	Namespace string
	Name      string
	Node      string
	// App is the label by which a ServiceSpec selects it.
	App         string
	Labels      map[string]string
	Annotations map[string]string
	NotReady    bool
}

// AddPod creates the pod and reports it running.
func (b *Bed) AddPod(ctx context.Context, spec PodSpec) error {
	labels := map[string]string{}
	if spec.App != "" {
		labels[appLabel] = spec.App
	}
	maps.Copy(labels, spec.Labels)
	return b.RunPod(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: spec.Namespace, Name: spec.Name, Labels: labels, Annotations: spec.Annotations,
		},
		Spec: corev1.PodSpec{NodeName: spec.Node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, !spec.NotReady)
}

// RunPod creates any pod and writes the status that its kubelet would.
func (b *Bed) RunPod(ctx context.Context, pod *corev1.Pod, ready bool) error {
	if err := b.Client.Create(ctx, pod); err != nil {
		return fmt.Errorf("create pod %s: %w", pod.Name, err)
	}
	return b.SetPodReady(ctx, pod.Namespace, pod.Name, ready)
}

// SetPodReady reports a pod as running, and as passing or failing its readiness probe.
func (b *Bed) SetPodReady(ctx context.Context, namespace, name string, ready bool) error {
	pods := b.Clientset.CoreV1().Pods(namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if pod.Status.PodIP == "" {
			pod.Status.PodIP = b.nextPodIP()
		}
		reportRunning(pod, ready)
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("write the status of pod %s: %w", name, err)
	}
	return nil
}

// TerminatePod begins a graceful deletion. The pod stays, serving but not ready, until DeletePod.
func (b *Bed) TerminatePod(ctx context.Context, namespace, name string) error {
	return b.deletePod(ctx, namespace, name)
}

// DeletePod removes a pod at once, if it exists.
func (b *Bed) DeletePod(ctx context.Context, namespace, name string) error {
	return client.IgnoreNotFound(b.deletePod(ctx, namespace, name, client.GracePeriodSeconds(0)))
}

func (b *Bed) deletePod(ctx context.Context, namespace, name string, options ...client.DeleteOption) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if err := b.Client.Delete(ctx, pod, options...); err != nil {
		return fmt.Errorf("delete pod %s: %w", name, err)
	}
	return nil
}

// HasCondition reports whether a condition of a pod is true.
func HasCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == kind && condition.Status == corev1.ConditionTrue
	})
}

func (b *Bed) nextPodIP() string {
	n := b.next("pod address")
	return netip.AddrFrom4([4]byte{10, 128 + byte(n>>16), byte(n >> 8), byte(n)}).String()
}

func reportRunning(pod *corev1.Pod, ready bool) {
	now := metav1.Now()
	status := &pod.Status
	status.Phase = corev1.PodRunning
	if status.StartTime == nil {
		status.StartTime = &now
	}
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.ContainersReady, Status: conditionStatus(ready), LastTransitionTime: now},
		{Type: corev1.PodReady, Status: conditionStatus(ready), LastTransitionTime: now},
	}
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name:  container.Name,
			Image: container.Image,
			Ready: ready,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}},
		})
	}
}
