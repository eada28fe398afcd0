package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// footprint is a process's peak resident size in MiB, and the same without the mapped pages of the binary, which the
// two containers share and the kernel can drop.
type footprint struct{ resident, private float64 }

func (f footprint) String() string { return fmt.Sprintf("%.0f (%.0f)", f.resident, f.private) }

func (f *footprint) raiseTo(process *bed.Process) error {
	usage, err := process.Usage()
	f.resident, f.private = max(f.resident, usage.PeakMiB), max(f.private, usage.PrivateMiB)
	return err
}

type memory struct{ webhook, balancer footprint }

func (m memory) String() string { return fmt.Sprintf("%v, %v", m.webhook, m.balancer) }

func (m memory) most() float64 { return max(m.webhook.resident, m.balancer.resident) }

func (s *site) stopProduct(peak *memory) error {
	return errors.Join(peak.webhook.raiseTo(s.webhook.Process), peak.balancer.raiseTo(s.balancer.Process),
		s.balancer.Stop(), s.webhook.Stop())
}

func (s *site) restartProduct(ctx context.Context) error {
	return errors.Join(s.webhook.Restart(ctx), s.balancer.Restart(ctx))
}

// measureCrowded takes the peak both while the pods arrive and on a start that finds them all there.
func (s *site) measureCrowded(ctx context.Context, f *figures) error {
	if err := errors.Join(s.restartProduct(ctx), s.addUnrelatedPods(ctx, f.unrelatedPods)); err != nil {
		return err
	}
	return errors.Join(s.stopProduct(&f.crowded), s.restartProduct(ctx), s.stopProduct(&f.crowded))
}

func (s *site) addUnrelatedPods(ctx context.Context, count int) error {
	unrelated, err := s.AddNamespace(ctx, "unrelated")
	if err != nil {
		return err
	}
	return inParallel(ctx, count, func(ctx context.Context, i int) error {
		return s.Client.Create(ctx, unrelatedPod(unrelated, i))
	})
}

func unrelatedPod(namespace string, i int) *corev1.Pod {
	app := fmt.Sprint("worker-", i/10)
	container := corev1.Container{
		Name: "app", Image: "worker:1.2.3", Args: []string{"--queue", app},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
	}
	for n := range 8 {
		container.Env = append(container.Env, corev1.EnvVar{
			Name: fmt.Sprint("SETTING_", n), Value: "a value of the usual length",
		})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: fmt.Sprintf("%s-5d8f7c9b64-%05d", app, i),
			Labels:      map[string]string{"app": app, "pod-template-hash": "5d8f7c9b64"},
			Annotations: map[string]string{"prometheus.io/scrape": "true"},
		},
		Spec: corev1.PodSpec{NodeName: third, Containers: []corev1.Container{container}},
	}
}
