package main

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const peerSamples = 7

type peerFigures struct {
	single times
	// moved of a node's VIPs had been rewritten after took.
	moved  int
	took   time.Duration
	memory footprint
}

// measurePeer runs another balancer in the product's place.
func (s *site) measurePeer(ctx context.Context, f *figures) error {
	peer := s.NewProcess("peer", "/bin/sh", "-c", "exec "+f.peer)
	peer.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig)
	if err := peer.Start(); err != nil {
		return err
	}
	defer peer.Kill()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = peer.Wait(ctx) // however it ended, there is no more to wait for
		cancel()
	}()

	// The first failover only shows that the peer has started.
	for i := range 1 + peerSamples {
		if err := s.failPod(ctx, i); err != nil {
			return err
		}
		failed := time.Now()
		moved, err := s.leases.awaitHolder(ctx, i, second)
		if err != nil {
			return err
		}
		if i > 0 {
			f.peerFigures.single = append(f.peerFigures.single, moved.Sub(failed))
		}
	}

	const done = 1 + peerSamples
	started := time.Now()
	failRest := func(ctx context.Context, i int) error { return s.failPod(ctx, done+i) }
	if err := inParallel(ctx, s.services-done, failRest); err != nil {
		return err
	}
	// Running out of time is a result.
	_ = bed.Until(ctx, f.peerTime-time.Since(started), func() error {
		count, last := s.leases.heldBy(second)
		f.peerFigures.moved, f.peerFigures.took = count-done, last.Sub(started)
		if count < s.services {
			return fmt.Errorf("%d moved", count)
		}
		return nil
	})
	return f.peerFigures.memory.raiseTo(peer)
}

// failPod marks the pod only as it fails. kube-vip-watcher works through every marked pod when it starts, which at
// this size takes far longer than the benchmark and would be counted against each failover.
func (s *site) failPod(ctx context.Context, i int) error {
	patch := fmt.Appendf(nil,
		`{"metadata":{"annotations":{%q:"true"}},"status":{"conditions":[{"type":"Ready","status":"False"}],`+
			`"containerStatuses":[{"name":"app","image":"app","ready":false,"state":{"running":{}}}]}}`, bed.PodAnnotation)
	if err := s.failEndpoints(ctx, i, first); err != nil {
		return err
	}
	_, err := s.Clientset.CoreV1().Pods(namespace).Patch(ctx, podName(i, first), types.MergePatchType, patch,
		metav1.PatchOptions{}, "status")
	return err
}
