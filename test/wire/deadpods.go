//go:build linux

package main

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// nodeMonitorGrace is how long Kubernetes takes to mark a dead node's pods as not ready.
const nodeMonitorGrace = 50 * time.Second

var withdrawalsRow = row{withdrawals, "pods withdrawn"}

// deadPodScenarios are under policy Cluster, where each node passes a request on to any ready pod.
var deadPodScenarios = []scenario{
	diesUnderCluster("cluster-node-dies", "Cluster: the holder dies", n3, n2, 3.5),
	diesUnderCluster("cluster-other-node-dies", "Cluster: another node dies", n1, n3, 6),
}

func diesUnderCluster(name, title, dead, right string, seconds float64) scenario {
	run := func(ctx context.Context, t *trial) error {
		if err := errors.Join(t.followEndpoints(ctx), t.awaitChecks(ctx)); err != nil {
			return err
		}
		t.startMeasuring()
		t.setPodsAnswering(dead, false)
		err := t.kill(dead)
		if !t.opts.outcomesOnly {
			// This is the node controller's part.
			err = errors.Join(err, t.sleepUntil(ctx, nodeMonitorGrace), t.setPodsReadyOver(ctx, 0, dead, false))
		}
		err = errors.Join(err, t.finishMeasuring(ctx, ending{right: right, unsteered: nodeNames}))
		return errors.Join(err, t.sampleEvents(ctx, func(event eventsv1.Event) bool {
			return event.Reason == "PodsWithdrawn" && event.Related.Name == dead
		}))
	}
	return scenario{
		name: name, title: title, group: servingGroup, run: startingOnN3(run), takes: 70 * time.Second,
		policy: corev1.ServiceExternalTrafficPolicyCluster, peers: []column{metalLB},
		rows: []row{failedRequestsRow, lastFailureRow, {explained, "an Event names the pods withdrawn"}},
		agents: &limits{
			outcomes: []threshold{forAll(explained), neverOver(moves, 1)},
			times:    []threshold{neverOver(lastFailure, seconds)},
		},
	}
}

// followEndpoints has the nodes pass each request of the client on to one of the ready pods, as kube-proxy does.
func (t *trial) followEndpoints(ctx context.Context) error {
	changes, err := t.bed.Clientset.DiscoveryV1().EndpointSlices(t.namespace).Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	t.cleanUps = append(t.cleanUps, func() error {
		changes.Stop()
		return nil
	})
	vips := map[string][]netip.Addr{}
	for _, s := range t.services {
		vips[s.name] = s.vips
	}
	go func() {
		for change := range changes.ResultChan() {
			if slice, ok := change.Object.(*discoveryv1.EndpointSlice); ok {
				t.recorder.setEndpoints(vips[slice.Labels[discoveryv1.LabelServiceName]], readyNodes(slice))
			}
		}
	}()
	return nil
}

func readyNodes(slice *discoveryv1.EndpointSlice) (nodes []string) {
	for _, endpoint := range slice.Endpoints {
		if ptr.Deref(endpoint.Conditions.Ready, true) {
			nodes = append(nodes, *endpoint.NodeName)
		}
	}
	return nodes
}

// setPodsAnswering is for the pods that the nodes pass requests on to. It leaves their status alone.
func (t *trial) setPodsAnswering(node string, answering bool) {
	for _, vip := range t.vips {
		t.recorder.setPodAnswering(backend{vip, node}, answering)
	}
}

// sampleWithdrawals counts the product's writes to pods, by the audit log.
func (t *trial) sampleWithdrawals() error {
	requests, err := t.bed.ProductRequests(t.window.from)
	writes := slices.DeleteFunc(requests, func(r bed.Request) bool { return r.Resource != "pods" || !r.IsWrite() })
	t.samples[withdrawals] = []float64{float64(len(writes))}
	return err
}
