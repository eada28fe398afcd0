//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

func lacksKubectl(kubeVIPBinary) string {
	if _, err := exec.LookPath("kubectl"); err != nil {
		return "kubectl on PATH"
	}
	return ""
}

func productDrains(ctx context.Context, t *trial) error {
	product, err := bed.ProductBinary()
	if err != nil {
		return err
	}
	return drainN3(ctx, t, product)
}

func kubectlDrains(ctx context.Context, t *trial) error {
	return drainN3(ctx, t, "kubectl")
}

// drainN3 gives both programs the same arguments.
func drainN3(ctx context.Context, t *trial, program string) error {
	if err := t.makeDrainable(ctx, n3); err != nil {
		return err
	}
	stopKubelet := t.endEvictedPods(ctx, n3)
	t.startMeasuring()
	err := t.runCommand(ctx, program, "drain", n3, "--ignore-daemonsets")
	took := t.elapsed()
	if err := errors.Join(err, stopKubelet(), t.checkEmptied(ctx, n3)); err != nil {
		return err
	}
	err = t.finishMeasuring(ctx, ending{right: n2, unsteered: t.withoutPodOnN3()})
	t.samples[elapsed] = []float64{took.Seconds()}
	t.samples[untilEviction] = []float64{t.firstEviction.Sub(t.window.from).Seconds()}
	return err
}

func uncordons(ctx context.Context, t *trial) error {
	product, err := bed.ProductBinary()
	if err != nil {
		return err
	}
	t.startMeasuring()
	if err := errors.Join(t.runCommand(ctx, product, "uncordon", n3), t.rescheduleOn(ctx, n3)); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n3, watch: t.failbackTime()})
}

// runCommand runs an operator's command against the cluster, to its end.
func (t *trial) runCommand(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, t.settleTimeout())
	defer cancel()
	command := t.bed.NewProcess(t.namespace+"-"+args[0], program, append(args, "--kubeconfig="+t.bed.Kubeconfig)...)
	// kubectl keeps a cache under HOME.
	command.Env = []string{"HOME=" + t.bed.Dir, "PATH=" + os.Getenv("PATH")}
	if err := command.Start(); err != nil {
		return err
	}
	if err := command.Wait(ctx); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, args[0], err, command.Logs())
	}
	return nil
}

// makeDrainable gives the node's pods the controllers that they have in a real cluster, and removes its canary.
func (t *trial) makeDrainable(ctx context.Context, node string) error {
	kubeVIP := &appsv1.DaemonSet{}
	kubeVIP.Namespace, kubeVIP.GenerateName = metav1.NamespaceSystem, "kube-vip-"
	kubeVIP.Spec.Selector, kubeVIP.Spec.Template = selectedTemplate("kube-vip")
	errs := []error{
		t.adopt(ctx, kubeVIP, "DaemonSet", t.nodes[node].kubelet.KubeVIPPodName()),
		t.removeCanary(ctx, node),
	}
	for _, s := range t.services {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: s.name}}
		set.Spec.Selector, set.Spec.Template = selectedTemplate(s.name)
		errs = append(errs, t.adopt(ctx, set, "StatefulSet", s.podOn(node)))
	}
	return errors.Join(errs...)
}

func selectedTemplate(app string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": app}
	return metav1.SetAsLabelSelector(labels), corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: app, Image: app}}},
	}
}

// adopt creates a controller, and makes it a pod's owner.
func (t *trial) adopt(ctx context.Context, owner client.Object, kind, podName string) error {
	if err := t.bed.Client.Create(ctx, owner); err != nil {
		return fmt.Errorf("create the %s of %s: %w", kind, podName, err)
	}
	pods := t.bed.Clientset.CoreV1().Pods(owner.GetNamespace())
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := pods.Get(ctx, podName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		reference := metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))
		pod.OwnerReferences = []metav1.OwnerReference{*reference}
		_, err = pods.Update(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

// endEvictedPods plays the node's kubelet until stop is called. Its pods exit at SIGTERM, as those without a preStop
// hook do.
func (t *trial) endEvictedPods(ctx context.Context, node string) (stop func() error) {
	playing, cancel := context.WithCancel(ctx)
	outcome := make(chan error, 1)
	go func() {
		var err error
		for err == nil && bed.Sleep(playing, 100*time.Millisecond) == nil {
			err = t.endTerminatingPods(ctx, node)
		}
		outcome <- err
	}()
	return func() error {
		cancel()
		return <-outcome
	}
}

func (t *trial) endTerminatingPods(ctx context.Context, node string) error {
	pods, err := t.podsOn(ctx, node)
	for _, s := range t.services {
		for _, pod := range pods {
			if pod.Name == s.podOn(node) && pod.DeletionTimestamp != nil {
				t.firstEviction = cmp.Or(t.firstEviction, time.Now())
				t.setServing(s, node, false)
				err = errors.Join(err, t.bed.DeletePod(ctx, t.namespace, pod.Name))
			}
		}
	}
	return err
}

// checkEmptied keeps a drain that evicted nothing from passing for one without an outage.
func (t *trial) checkEmptied(ctx context.Context, node string) error {
	pods, err := t.podsOn(ctx, node)
	if len(pods) > 0 {
		return fmt.Errorf("%s still has %d pods", node, len(pods))
	}
	return err
}

func (t *trial) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := t.bed.Client.List(ctx, &pods, client.InNamespace(t.namespace), client.MatchingFields{"spec.nodeName": node})
	return pods.Items, err
}

func (t *trial) checkSchedulable(ctx context.Context, node string) error {
	var object corev1.Node
	err := t.bed.Client.Get(ctx, client.ObjectKey{Name: node}, &object)
	if object.Spec.Unschedulable {
		return fmt.Errorf("%s is still cordoned", node)
	}
	return err
}

// rescheduleOn brings the evicted pods back, if the node takes pods again.
func (t *trial) rescheduleOn(ctx context.Context, node string) error {
	if err := t.checkSchedulable(ctx, node); err != nil {
		return err
	}
	return t.staggered(ctx, t.opts.timings.RetryPeriod, func(s *service) error {
		t.setServing(s, node, true)
		return t.addPod(ctx, s, s.podOn(node), node)
	})
}
