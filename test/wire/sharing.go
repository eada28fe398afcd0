//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	eventsv1 "k8s.io/api/events/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A kube-vip that loses the Leases of a shared address goes on announcing it until it is restarted, whoever steers.
// So a failover off a live node is judged by what the product can do: keep the Services together, and name the cure.
var sharedAddressScenarios = []scenario{
	createdScenario,
	{
		name: "pod-fails", title: "Pod fails and kube-vip is restarted",
		run: startingOnN3(sharedPodFails), takes: 45 * time.Second,
		rows:     []row{{strayed, "also on n1"}, {leftBehind, "still on n3 before the restart"}, outageRow, restartEventRow},
		outcomes: []threshold{forNone(strayed), forAll(explained)},
	},
	{
		name: "pod-returns", title: "Pod returns", run: sharedPodReturns, takes: 35 * time.Second, continues: "pod-fails",
		rows:     []row{movedRow, onTwoNodesRow, outageRow, {explained, "an Event says why it stays"}},
		outcomes: []threshold{forNone(moved), neverOver(onTwoNodes, 0), forAll(explained)},
		times:    []threshold{neverOver(outage, 0)},
	},
	{
		name: "node-dies", title: "Node dies", run: startingOnN3(nodeDies), takes: 65 * time.Second,
		rows:     []row{straightToN2Row, outageRow, onTwoNodesRow},
		outcomes: []threshold{forAll(wentStraight), neverOver(onTwoNodes, 0)},
	},
	// The fence keeps the old node silent, so the failover needs no restart.
	{
		name: "fenced-pod-fails", title: "Pod fails", run: startingOnN3(podFails), takes: 15 * time.Second,
		agentsOnly: true, agents: also(oneMove...),
	},
	{
		name: "fenced-pod-returns", title: "Pod returns", run: sharedPodReturns, takes: 25 * time.Second,
		continues: "fenced-pod-fails", agentsOnly: true, agents: also(forNone(moved), forAll(explained)),
	},
}

// restartAfter is how long the operator takes to restart the kube-vip that has kept the addresses.
const restartAfter = 20 * time.Second

func sharedPodFails(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := errors.Join(t.setPodsReady(ctx, n3, false), t.sleepUntil(ctx, restartAfter)); err != nil {
		return err
	}
	if t.steered() {
		// The product must have acted before the restart. VIPs that do not get there are a result, not an error.
		_ = bed.Until(ctx, t.settleTimeout(), func() error {
			if slices.Contains(t.sampleHolder(n2), 0) {
				return errors.New("n2 does not answer for every VIP")
			}
			return nil
		})
	}
	onN1, onN3 := t.sampleHolder(n1), t.sampleHolder(n3)
	if err := errors.Join(t.nodes[n3].kubeVIP.Stop(), t.nodes[n3].startKubeVIP(ctx)); err != nil {
		return err
	}
	if err := t.finishMeasuring(ctx, ending{right: n2, unsteered: t.withoutPodOnN3()}); err != nil {
		return err
	}
	t.samples[strayed], t.samples[leftBehind] = onN1, onN3
	return t.sampleEvents(ctx, t.asksToRestart(n3))
}

// sampleHolder notes for each Service whether a node answers for its address now.
func (t *trial) sampleHolder(node string) (holds []float64) {
	for _, s := range t.services {
		holds = append(holds, oneIf(slices.Contains(t.recorder.holders(s.vips[0]), node)))
	}
	return holds
}

// sharedPodReturns wants no handover, which would leave the address behind again.
func sharedPodReturns(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.setPodsReady(ctx, n3, true); err != nil {
		return err
	}
	end := ending{right: n2, unsteered: nodeNames, watch: t.elapsed() + t.failbackTime()}
	if err := t.finishMeasuring(ctx, end); err != nil {
		return err
	}
	return t.sampleEvents(ctx, func(event eventsv1.Event) bool { return event.Reason == "SharedAddress" })
}
