//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"
)

// faultScenarios show that the product does no harm.
var faultScenarios = slices.Concat(
	thenPodFails(scenario{
		name: "api-stalls", title: "API stalls for 7 s", run: startingOnN3(apiStallsFor(apiOutage)),
		main: true, takes: 50 * time.Second,
		rows: undisturbedRows, outcomes: unmoved, times: []threshold{neverOver(onNoNode, 0)},
	}),
	thenPodFails(scenario{
		name: "api-refuses", title: "API refuses for 7 s", run: startingOnN3(apiRefuses), takes: 50 * time.Second,
		rows: undisturbedRows, outcomes: unmoved, times: []threshold{neverOver(onNoNode, 0)},
	}),
	[]scenario{
		{
			name: "killed-mid-handover", title: "Product killed in mid-handover",
			run: startingOnN3(killedMidHandover), takes: 60 * time.Second, endsAnywhere: true,
			rows:  []row{{caughtMidway, "Lease held by a placeholder"}, onNoNodeRow, onTwoNodesRow, outageRow},
			times: []threshold{neverOver(onNoNode, 5)},
			main:  true,
		},
		leaderNodeDiesScenario,
		{
			name: "api-connection-dies", title: "Node dies with the balancer's API connection",
			run: startingOnN3(nodeDiesWithAPIConnection), takes: 65 * time.Second, productOnly: true,
			rows: nodeDeathRows, outcomes: nodeDeathOutcomes, times: nodeDeathTimes,
		},
		{
			name: "pod-fails-next-node-dead", title: "Pod fails while n2 is dead", group: "next-node-dead",
			run: startingOnN3(podFailsPastDeadNode), takes: 65 * time.Second, printsRatio: true,
			rows: pastDeadNodeRows, outcomes: pastDeadNodeOutcomes,
			// Here kube-vip alone waits for the same node's look and tick, so a ratio would be the toss of a coin.
			times: []threshold{within(onNoNode, podFailureGap), within(outage, podFailureOutage)},
			main:  true, agents: also(oneMove...),
		},
		twoNodesDieScenario, rollsToOtherNodeScenario,
		rollsToN2("rolls-slowly-to-other-node", longDrain, neverOver(outage, 0)),
		{
			name: "rolls-on-same-node", title: "Rolling update on n3", group: "rolling-update",
			run: rollsTo(n3, shortDrain), takes: 45 * time.Second,
			rows:  []row{outageRow, movedRow},
			times: []threshold{neverOver(outage, 0)},
		},
		{
			name: "pod-flaps", title: "Pod flaps every 2 s", run: startingOnN3(podFlaps), takes: 60 * time.Second,
			rows: []row{movesRow, outageRow},
			// The one move is the failover at the first flap.
			outcomes: []threshold{neverOver(moves, 1)},
			agents:   also(neverOver(moves, 1)),
		},
	},
	thenPodFails(scenario{
		name: "cold-start", title: "Cold start", run: startingOnN3(coldStart), takes: 75 * time.Second,
		rows:     []row{{onNoNode, "until on a node, s"}, movedRow, leaseWritesRow},
		outcomes: unmoved, times: []threshold{noLaterThanAlone(onNoNode)},
		agents: also(unmoved...),
	}),
	thenPodFails(scenario{
		name: "product-restarts", title: "Product restarts", run: startingOnN3(productRestarts), takes: 55 * time.Second,
		rows:     undisturbedRows,
		outcomes: []threshold{forNone(moved), neverOver(drops, 0)},
		times:    []threshold{neverOver(onNoNode, 0), neverOver(outage, 0)},
		agents:   also(unmoved...),
	}),
	[]scenario{{
		name: "never-competes-again", title: "kube-vip never competes again",
		run: startingOnN3(neverCompetesAgain), takes: 170 * time.Second, lacks: lacksNeverCompeting, endsAnywhere: true,
		rows: []row{
			{stayedServed, "served after every step"}, {failbackOutage, "outage in failbacks, s"},
			{longestOutage, "longest outage, s"}, movesRow, restartEventRow,
		},
		outcomes: []threshold{forAll(stayedServed), forAll(explained)},
		times:    []threshold{neverOver(failbackOutage, 0)},
	}},
	thenPodFails(scenario{
		name: "tenant-meddles", title: "Tenant meddles", run: tenantMeddles, takes: 55 * time.Second,
		rows: []row{
			{foreignWrites, "foreign Leases written"}, {leaseWrites, "writes to its own Leases"},
			{moved, "others' VIPs that moved"},
		},
		outcomes: []threshold{neverOver(foreignWrites, 0), forNone(moved)},
		main:     true,
	}),
	[]scenario{{
		name: "tenant-fakes-kube-vip", title: "Tenant's pod poses as kube-vip",
		run: startingOnN3(tenantFakesKubeVIP), takes: 35 * time.Second, productOnly: true,
		rows:     []row{straightToN2Row, outageRow, onNoNodeRow},
		outcomes: []threshold{forAll(wentStraight)},
		times:    []threshold{neverOver(outage, 0)},
	}},
	ipv6Variant.of(createdScenario, podFailsScenario, podReturnsScenario),
	dualStackVariant.of(createdScenario, podFailsScenario, podReturnsScenario),
	fqdnVariant.of(createdScenario, markedPodFailsScenario, podReturnsScenario),
)

// These are also run with other kinds of address.
var (
	leaderNodeDiesScenario = scenario{
		name: "leader-node-dies", title: "Node dies with the active balancer",
		run: startingOnN3(leaderNodeDies), takes: 90 * time.Second, layout: productOnNodes,
		rows: append(slices.Clone(nodeDeathRows), row{editFailed, "annotated writes that failed"},
			row{editTook, "an annotated write took, s"}, row{malformedRefused, "malformed ones refused"}),
		outcomes: []threshold{forNone(editFailed), forAll(malformedRefused)},
		times:    []threshold{atMostTimes(outage, 0.6, alone), neverOver(editTook, 5)},
		agents:   takeover, peersRun: "node-dies",
	}
	twoNodesDieScenario = scenario{
		name: "two-nodes-die", title: "n3 and n2 die together", group: "next-node-dead",
		run: startingOnN3(twoNodesDie), gateway: controlPlaneAddress, takes: 65 * time.Second, printsRatio: true,
		rows: pastDeadNodeRows, outcomes: pastDeadNodeOutcomes,
		times:  []threshold{atMostTimes(outage, 1, alone)},
		agents: doubleDeath,
	}
	// With no gap, n2 had the VIP before the pod exited. Only then is one ARP tick the most that it can cost.
	rollsToOtherNodeScenario = func() scenario {
		s := rollsToN2("rolls-to-other-node", shortDrain,
			within(outage, shortDrainOutage), neverOver(onNoNode, 0).underPolicyLocal())
		s.main, s.agents = true, podFailover
		return s
	}()
)

var (
	undisturbedRows = []row{movedRow, onNoNodeRow, outageRow, leaseWritesRow}
	unmoved         = []threshold{forNone(moved), neverOver(clientSwitches, 0)}

	pastDeadNodeRows = []row{
		{wentStraight, "straight to n1"}, {sentToDeadNode, "Lease given to n2"}, outageRow, onNoNodeRow,
	}
	// A dead node answers nobody, so only the Lease shows a detour through it.
	pastDeadNodeOutcomes = []threshold{forAll(wentStraight), forNone(sentToDeadNode), neverOver(drops, 1)}
)

func rollsToN2(name string, drain time.Duration, times ...threshold) scenario {
	return scenario{
		name: name, title: fmt.Sprintf("Rolling update to n2, %g s drain", drain.Seconds()), group: "rolling-update",
		run: rollsTo(n2, drain), takes: 35*time.Second + drain,
		rows:     []row{{hadOutage, "VIPs with an outage"}, outageRow, onTwoNodesRow},
		outcomes: []threshold{neverOver(moves, 1)},
		times:    times,
	}
}

// thenPodFails adds a failover to a scenario in which nothing should move, which a dead product would pass too.
func thenPodFails(s scenario) []scenario {
	then := scenario{
		name: s.name + "-then-pod-fails", title: s.title + ", then pod fails", continues: s.name,
		run: podFails, takes: 15 * time.Second,
		rows:     []row{straightToN2Row},
		outcomes: []threshold{forAll(wentStraight)},
		main:     s.main, agentsOnly: s.agentsOnly, localOnly: s.localOnly, group: s.group,
	}
	if s.agents != nil {
		then.agents = also(forAll(wentStraight))
	}
	return []scenario{s, then}
}
