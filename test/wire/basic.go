//go:build linux

package main

import (
	"context"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// These three are also run with other kinds of address and of node name.
var (
	createdScenario = scenario{
		name: "created", title: "Created", run: created, takes: 10 * time.Second,
		rows:       []row{{wentStraight, "first holder is n3"}, {untilFirstUp, "until on a node, s"}},
		thresholds: []threshold{forAll(wentStraight)},
	}
	podFailsScenario = scenario{
		name: "pod-fails", title: "Pod fails", run: podFails, takes: 25 * time.Second,
		rows:       []row{{wentStraight, "straight to n2"}, {outage, "outage, s"}},
		thresholds: []threshold{forAll(wentStraight), atMostTimesAlone(outage, 1.25)},
	}
	podReturnsScenario = scenario{
		name: "pod-returns", title: "Pod returns", run: podReturns, takes: 35 * time.Second,
		continues: "pod-fails", aboutAMove: true,
		rows: []row{
			{onTwoNodes, "on two nodes, s"}, {clientSwitches, "times the client switched node"},
			{outage, "outage, s"}, {onNoNode, "on no node, s"},
		},
		thresholds: []threshold{atMost(onTwoNodes, 0.5), atMost(clientSwitches, 1), atMost(outage, 0)},
	}
)

// basicScenarios run by default. To add one, write its function and list it here.
var basicScenarios = []scenario{
	createdScenario, podFailsScenario, podReturnsScenario,
	{
		name: "no-kube-vip", title: "No kube-vip on n3", run: noKubeVIP, takes: 40 * time.Second,
		rows:       []row{{untilFirstUp, "until on a node, s"}, {onNoNode, "VIP on no node, s"}},
		thresholds: []threshold{atMost(onNoNode, 1)},
	},
	{
		name: "node-dies", title: "Node dies", run: nodeDies, takes: 65 * time.Second,
		rows: []row{
			{wentStraight, "straight to n2"}, {outage, "outage, s"},
			{secondOutage, "second outage while n3 still reads Ready"},
		},
		thresholds: []threshold{forAll(wentStraight), atMostTimesAlone(outage, 0.3), forNone(secondOutage)},
	},
	{
		name: "cut-off", title: "n3 cut off from the API", run: cutOff, takes: 50 * time.Second,
		rows:       []row{{onTwoNodes, "on two nodes, s"}, {onNoNode, "on no node, s"}},
		thresholds: []threshold{atMost(onNoNode, 1)},
	},
}

var allButN3 = []string{n1, n2}

func created(ctx context.Context, t *trial) error {
	if err := t.startKubeVIP(ctx, nodeNames...); err != nil {
		return err
	}
	t.startMeasuring()
	if err := t.createServices(ctx); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n3, unsteered: nodeNames})
}

func podFails(ctx context.Context, t *trial) error {
	if err := t.startOnPreferredNode(ctx); err != nil {
		return err
	}
	return failPods(ctx, t)
}

func failPods(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.setPodsReady(ctx, n3, false); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: t.withoutPodOnN3()})
}

func podReturns(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.setPodsReady(ctx, n3, true); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n3, unsteered: nodeNames, watch: t.failbackTime()})
}

// noKubeVIP tempts the product twice with a node that cannot take a VIP: at creation, and when its pod recovers.
func noKubeVIP(ctx context.Context, t *trial) error {
	if err := t.startKubeVIP(ctx, allButN3...); err != nil {
		return err
	}
	t.startMeasuring()
	if err := t.createServices(ctx); err != nil {
		return err
	}
	for _, ready := range []bool{false, true} {
		if err := t.staggered(ctx, time.Second, func(s *service) error { return t.setPodReady(ctx, s, n3, ready) }); err != nil {
			return err
		}
	}
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: allButN3, watch: time.Since(t.window.from) + t.failbackTime()})
}

func nodeDies(ctx context.Context, t *trial) error {
	if err := t.startOnPreferredNode(ctx); err != nil {
		return err
	}
	return killN3(ctx, t)
}

func killN3(ctx context.Context, t *trial) error {
	// Kubernetes' node-monitor-grace-period. Second outages are judged at the default timings only.
	stillReady := 50 * time.Second
	if t.opts.timings != standin.DefaultTimings {
		stillReady = t.opts.timings.LeaseDuration + t.failbackTime()
	}
	t.startMeasuring()
	if err := t.nodes[n3].die(); err != nil {
		return err
	}
	t.killProductOn(n3)
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: allButN3, watch: stillReady})
}

func cutOff(ctx context.Context, t *trial) error {
	if err := t.startOnPreferredNode(ctx); err != nil {
		return err
	}
	t.startMeasuring()
	if err := t.nodes[n3].cutOff(t.apiPort); err != nil {
		return err
	}
	// n3 still looks healthy, so watch long enough to see a failback to it.
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: allButN3, watch: t.opts.timings.LeaseDuration + t.failbackTime()})
}
