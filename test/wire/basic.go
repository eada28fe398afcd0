//go:build linux

package main

import (
	"context"
	"time"
)

// These are also run with other kinds of address or of node name.
var (
	createdScenario = scenario{
		name: "created", title: "Created", run: created, takes: 10 * time.Second, createsVIPs: true,
		rows:     []row{{wentStraight, "first holder is n3"}, {untilFirstUp, "until on a node, s"}},
		outcomes: []threshold{forAll(wentStraight)},
		main:     true, agents: also(forAll(wentStraight)),
	}
	podFailsScenario = scenario{
		name: "pod-fails", title: "Pod fails", run: startingOnN3(podFails), takes: 25 * time.Second, printsRatio: true,
		rows:     []row{straightToN2Row, outageRow, failedRequestsRow},
		outcomes: []threshold{forAll(wentStraight)},
		times:    []threshold{within(outage, podFailureOutage)},
		main:     true, agents: podFailover, peers: []column{metalLB},
	}
	podReturnsScenario = scenario{
		name: "pod-returns", title: "Pod returns", run: podReturns, takes: 35 * time.Second,
		continues: "pod-fails", aboutAMove: true,
		rows:     []row{onTwoNodesRow, clientSwitchesRow, outageRow, onNoNodeRow},
		outcomes: []threshold{neverOver(moves, 1)},
		times:    []threshold{medianAtMost(onTwoNodes, 0.5), medianAtMost(clientSwitches, 1), medianAtMost(outage, 0)},
		main:     true, agents: plannedMove,
	}
	nodeDiesScenario = scenario{
		name: "node-dies", title: "Node dies", run: startingOnN3(nodeDies), takes: 65 * time.Second, printsRatio: true,
		rows: nodeDeathRows, outcomes: nodeDeathOutcomes, times: nodeDeathTimes,
		main: true, agents: takeover, peers: []column{keepalived, fastKeepalived, metalLB},
	}
	cutOffScenario = scenario{
		name: "cut-off", title: "n3 cut off from the API", run: startingOnN3(cutOff), takes: 55 * time.Second,
		rows:  []row{onTwoNodesRow, onNoNodeRow},
		times: []threshold{medianAtMost(onNoNode, 1)},
		main:  true, agents: noFight,
	}
)

// What a holder's death may cost, whatever else fails with it.
var (
	nodeDeathRows     = []row{straightToN2Row, outageRow, failedRequestsRow, secondOutageRow}
	nodeDeathOutcomes = []threshold{forAll(wentStraight), neverOver(clientSwitches, 1), neverOver(drops, 1)}
	nodeDeathTimes    = []threshold{
		within(onNoNode, nodeDeathGap), within(outage, nodeDeathOutage), forNone(secondOutage),
	}
)

// basicScenarios run by default. To add one, write its function and list it here.
var basicScenarios = []scenario{
	createdScenario, podFailsScenario, podReturnsScenario,
	{
		name: "no-kube-vip", title: "No kube-vip on n3", run: noKubeVIP, takes: 40 * time.Second,
		rows:     []row{{untilFirstUp, "until on a node, s"}, {onNoNode, "VIP on no node, s"}},
		outcomes: []threshold{neverOver(moves, 1)},
		times:    []threshold{medianAtMost(onNoNode, 1)},
		main:     true,
	},
	nodeDiesScenario, cutOffScenario,
}

var allButN3 = []string{n1, n2}

func created(ctx context.Context, t *trial) error {
	if err := t.createWithKubeVIPOn(ctx, nodeNames...); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n3, unsteered: nodeNames})
}

func podFails(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.setPodsReady(ctx, n3, false); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: t.withoutPodOnN3()})
}

func podReturns(ctx context.Context, t *trial) error {
	if err := t.awaitConnections(ctx); err != nil {
		return err
	}
	t.startMeasuring()
	if err := t.setPodsReady(ctx, n3, true); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n3, unsteered: nodeNames, watch: t.failbackTime()})
}

// noKubeVIP tempts the product twice with a node that cannot take a VIP: at creation, and when its pod recovers.
func noKubeVIP(ctx context.Context, t *trial) error {
	if err := t.createWithKubeVIPOn(ctx, allButN3...); err != nil {
		return err
	}
	for _, ready := range []bool{false, true} {
		if err := t.setPodsReadyOver(ctx, time.Second, n3, ready); err != nil {
			return err
		}
	}
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: allButN3, watch: t.elapsed() + t.failbackTime()})
}
