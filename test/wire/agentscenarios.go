//go:build linux

package main

import (
	"context"
	"slices"
	"time"
)

// What the agents must achieve, by kind of fault.
var (
	oneMove = []threshold{forAll(wentStraight), neverOver(clientSwitches, 1)}

	takeover = &limits{
		outcomes: oneMove,
		times: []threshold{
			neverOver(longestGap, 1), forNone(secondOutage),
			atMostTimes(outage, 1.0/3, keepalived), atMostTimes(outage, 1.0/3, metalLB),
		},
		fastTimes: []threshold{atMostTimes(outage, 0.5, fastKeepalived)},
	}
	doubleDeath = &limits{outcomes: oneMove, times: []threshold{neverOver(longestGap, secondTurnLimit)}}
	podFailover = &limits{outcomes: oneMove, times: []threshold{neverOver(longestGap, 0.15)}}
	plannedMove = &limits{
		outcomes: append(slices.Clone(oneMove), neverOver(resets, 0)),
		times:    []threshold{neverOver(untilMoved, 1), neverOver(lostPackets, 0)},
	}
	productDrain = &limits{
		outcomes: oneMove, times: []threshold{neverOver(untilEviction, 2), neverOver(lostPackets, 0)},
	}
	undisturbed = &limits{
		outcomes: append(slices.Clone(unmoved), neverOver(resets, 0)), times: []threshold{neverOver(lostPackets, 0)},
	}
	noFight = &limits{
		outcomes: []threshold{neverOver(clientSwitches, 1)}, times: []threshold{neverOver(onTwoNodes, 0.5)},
	}
)

// These are also run with other kinds of address.
var (
	evacuationScenario = scenario{
		name: "evacuation", title: "Evacuation", run: startingOnN3(evacuates), takes: 15 * time.Second,
		agentsOnly: true, agents: plannedMove,
	}
	priorityEditedScenario = scenario{
		name: "priority-edited", title: "Priority edited", continues: "evacuation",
		run: priorityEdited, takes: 15 * time.Second, agentsOnly: true, agents: plannedMove,
	}
	kubeVIPKilledScenario = scenario{
		name: "kube-vip-killed", title: "kube-vip killed on n3", run: startingOnN3(kubeVIPKilled),
		takes: 35 * time.Second, agentsOnly: true, endsAnywhere: true, rows: []row{outageRow}, agents: noFight,
	}
	killedThenPodFailsScenario = scenario{
		name: "kube-vip-killed-then-pod-fails", title: "kube-vip killed on n3, then pod fails",
		continues: "kube-vip-killed", run: podFails, takes: 5 * time.Second, agentsOnly: true,
		rows: []row{outageRow}, agents: noFight,
	}
)

// agentScenarios have no meaning without agents, or no hope.
var agentScenarios = slices.Concat(
	[]scenario{
		evacuationScenario, priorityEditedScenario,
		{
			name: "agents-upgraded", title: "Rolling upgrade of the agents", run: startingOnN3(agentsUpgraded),
			takes: 25 * time.Second, agentsOnly: true, agents: undisturbed,
		},
		{
			name: "agents-upgraded-then-node-dies", title: "Rolling upgrade of the agents, then node dies",
			continues: "agents-upgraded", run: takenOver, takes: 5 * time.Second, agentsOnly: true,
			agents: &limits{outcomes: oneMove, times: []threshold{neverOver(longestGap, 1)}},
		},
		{
			name: "api-away", title: "API away for 45 s", run: startingOnN3(apiStallsFor(longAPIOutage)),
			takes: 80 * time.Second, agentsOnly: true, agents: undisturbed,
		},
		{
			name: "api-away-10-minutes", title: "API away for 10 minutes", run: startingOnN3(apiStallsFor(10 * time.Minute)),
			takes: 11 * time.Minute, agentsOnly: true, byNameOnly: true, agents: undisturbed,
		},
		{
			name: "api-away-node-dies", title: "Node dies while the API is away", run: startingOnN3(nodeDiesWithoutAPI),
			takes: 60 * time.Second, agentsOnly: true,
			agents: &limits{
				outcomes: append(slices.Clone(oneMove), forAll(servedMeanwhile)),
				times:    []threshold{neverOver(longestGap, 1), forNone(secondOutage)},
			},
		},
		kubeVIPKilledScenario, killedThenPodFailsScenario,
		{
			name: "carrier-lost", title: "The VIPs' link on n3 loses carrier", run: startingOnN3(carrierLost),
			takes: 40 * time.Second, agentsOnly: true, rows: []row{outageRow}, agents: noFight,
		},
		{
			name: "many-vips", title: "Node dies with many VIPs", run: startingOnN3(takenOver), takes: 5 * time.Minute,
			agentsOnly: true, byNameOnly: true, crowded: true, rows: []row{outageRow},
			agents: &limits{outcomes: oneMove, times: []threshold{neverOver(firstToLast, 0.2)}},
		},
	},
	falseAlarmScenarios, fallbackScenarios, ownFaultScenarios(), deathScenarios(), partitionScenarios(),
	[]scenario{longWithoutBalancerScenario, upgradeScenario, broadcastsScenario, privateVLANScenario},
	ipv6OwnFaultsVariant.withAgentsOnly(slices.Concat(ownFaultScenarios(), deathScenarios(), partitionScenarios())...),
	ipv6OwnFaultsVariant.withAgentsOnly(productGoneScenario),
	ipv6LongVariant.withAgentsOnly(longWithoutBalancerScenario, broadcastsScenario),
	ipv6Variant.withAgentsOnly(movingScenarios()...), dualStackVariant.withAgentsOnly(movingScenarios()...),
)

// movingScenarios are the failovers and planned moves that every address family goes through, beside a pod's.
func movingScenarios() []scenario {
	return []scenario{
		nodeDiesScenario, leaderNodeDiesScenario, twoNodesDieScenario, rollsToOtherNodeScenario,
		evacuationScenario, priorityEditedScenario, drainScenario, kubectlDrainScenario,
	}
}

// agentsUpgraded then watches until whatever the old agents left in the kernel or in their Leases has run out.
func agentsUpgraded(ctx context.Context, t *trial) error {
	t.startMeasuring()
	for _, name := range nodeNames {
		if err := t.replaceAgent(ctx, t.nodes[name]); err != nil {
			return err
		}
	}
	return t.finishMeasuring(ctx, ending{right: n3, watch: t.elapsed() + goneLimit})
}
