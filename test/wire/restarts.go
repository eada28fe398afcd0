//go:build linux

package main

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A kubelet restarts a container at once the first time, and then backs off.
const firstRestartDelay, leastBackOff, mostBackOff = time.Second, 10 * time.Second, 5 * time.Minute

// superviseKubeVIP plays the kubelet until stop is called, for a kube-vip that exits when it loses the global Lease
// or that of the control plane, or that may crash in a long run.
func (n *node) superviseKubeVIP(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var playing sync.WaitGroup
	playing.Go(func() {
		delay := firstRestartDelay
		for restarts := int32(1); ; restarts++ {
			exitErr := n.kubeVIP.Wait(ctx)
			if ctx.Err() != nil {
				return
			}
			n.kubeVIPExits.Add(1)
			end := corev1.ContainerStateTerminated{FinishedAt: metav1.Now()}
			if exit := (&exec.ExitError{}); errors.As(exitErr, &exit) {
				end.ExitCode = int32(exit.ExitCode())
			}
			if bed.Sleep(ctx, delay) != nil {
				return
			}
			delay = min(max(2*delay, leastBackOff), mostBackOff)
			// A start that fails counts as another exit.
			_ = n.kubeVIP.Start()
			started := metav1.Now()
			playing.Go(func() {
				for n.reportRestart(ctx, restarts, end, started) != nil {
					if bed.Sleep(ctx, time.Second) != nil {
						return
					}
				}
			})
		}
	})
	return func() {
		cancel()
		playing.Wait()
	}
}

func (n *node) reportRestart(ctx context.Context, restarts int32, end corev1.ContainerStateTerminated,
	started metav1.Time,
) error {
	if n.isCutOff.Load() {
		return errors.New("the kubelet is cut off")
	}
	var pod corev1.Pod
	key := client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: n.kubelet.KubeVIPPodName()}
	if err := n.api.Get(ctx, key, &pod); err != nil {
		return err
	}
	for i := range pod.Status.ContainerStatuses {
		if status := &pod.Status.ContainerStatuses[i]; status.RestartCount < restarts {
			status.RestartCount, status.LastTerminationState.Terminated = restarts, &end
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: started}
		}
	}
	return n.api.Status().Update(ctx, &pod)
}

func (n *node) endSupervision() {
	if n.stopSupervising != nil {
		n.stopSupervising()
		n.stopSupervising = nil
	}
}

// replaceKubeVIP does what a DaemonSet does after a change: the new pod comes a moment after the old one has gone.
func (n *node) replaceKubeVIP(ctx context.Context) error {
	n.endSupervision()
	err := n.kubeVIP.Stop()
	if exit := (&exec.ExitError{}); errors.As(err, &exit) {
		// Some versions exit with an error when they give up the global Lease.
		err = nil
	}
	return errors.Join(err, n.kubelet.DeleteKubeVIPPod(ctx), bed.Sleep(ctx, firstRestartDelay), n.startKubeVIP(ctx))
}
