//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"
)

// faultScenarios show that the product does no harm.
var faultScenarios = slices.Concat(
	[]scenario{
		{
			name: "api-stalls", title: "API stalls for 7 s", run: apiStalls, takes: 50 * time.Second,
			rows: undisturbedRows, thresholds: []threshold{forNone(moved), neverOver(onNoNode, 0)},
		},
		stillSteers("api-stalls", "API stalls for 7 s"),
		{
			name: "api-refuses", title: "API refuses for 7 s", run: apiRefuses, takes: 50 * time.Second,
			rows: undisturbedRows, thresholds: []threshold{forNone(moved), neverOver(onNoNode, 0)},
		},
		stillSteers("api-refuses", "API refuses for 7 s"),
		{
			name: "killed-mid-handover", title: "Product killed in mid-handover", run: killedMidHandover, takes: 60 * time.Second,
			endsAnywhere: true,
			rows: []row{
				{caughtMidway, "Lease held by a placeholder"}, {onNoNode, "on no node, s"},
				{onTwoNodes, "on two nodes, s"}, {outage, "outage, s"},
			},
			thresholds: []threshold{neverOver(onNoNode, 5)},
		},
		{
			name: "leader-node-dies", title: "Node dies with the active balancer", run: leaderNodeDies, takes: 90 * time.Second,
			layout: productOnNodes,
			rows: []row{
				{wentStraight, "straight to n2"}, {outage, "outage, s"},
				{secondOutage, "second outage while n3 still reads Ready"}, {callFailed, "admission calls lost to the dead replica"},
			},
			thresholds: []threshold{atMostTimesAlone(outage, 0.6)},
		},
		rollsToN2("rolls-to-other-node", shortDrain),
		rollsToN2("rolls-slowly-to-other-node", longDrain),
		{
			name: "rolls-on-same-node", title: "Rolling update on n3", group: "rolling-update", run: rollsTo(n3, shortDrain), takes: 45 * time.Second,
			rows:       []row{{outage, "outage, s"}, {moved, "VIPs that moved"}},
			thresholds: []threshold{neverOver(outage, 0)},
		},
		{
			name: "pod-flaps", title: "Pod flaps every 2 s", run: podFlaps, takes: 60 * time.Second,
			rows: []row{{moves, "moves"}, {outage, "outage, s"}},
			// The one move is the failover at the first flap.
			thresholds: []threshold{neverOver(moves, 1)},
		},
		{
			name: "cold-start", title: "Cold start", run: coldStart, takes: 75 * time.Second,
			rows:       []row{{onNoNode, "until on a node, s"}, {moved, "VIPs that moved"}, {leaseWrites, "Lease writes by the product"}},
			thresholds: []threshold{noLaterThanAlone(onNoNode), forNone(moved)},
		},
		stillSteers("cold-start", "Cold start"),
		{
			name: "product-restarts", title: "Product restarts", run: productRestarts, takes: 55 * time.Second,
			rows: undisturbedRows, thresholds: []threshold{forNone(moved), neverOver(onNoNode, 0), neverOver(outage, 0)},
		},
		stillSteers("product-restarts", "Product restarts"),
		{
			name: "never-competes-again", title: "kube-vip never competes again", run: neverCompetesAgain, takes: 170 * time.Second,
			lacks: lacksGivingUp, endsAnywhere: true,
			rows: []row{
				{stayedServed, "served after every step"}, {failbackOutage, "outage in failbacks, s"}, {longestOutage, "longest outage, s"},
				{moves, "moves"}, {explained, "an Event names the pod to restart"},
			},
			thresholds: []threshold{forAll(stayedServed), neverOver(failbackOutage, 0), forAll(explained)},
		},
		{
			name: "tenant-meddles", title: "Tenant meddles", run: tenantMeddles, takes: 55 * time.Second,
			rows:       []row{{foreignWrites, "foreign Leases written"}, {leaseWrites, "writes to its own Leases"}, {moved, "others' VIPs that moved"}},
			thresholds: []threshold{neverOver(foreignWrites, 0), forNone(moved)},
		},
		stillSteers("tenant-meddles", "Tenant meddles"),
	},
	variant{"ipv6", "IPv6", dualStack, ipv6Only}.of(createdScenario, podFailsScenario, podReturnsScenario),
	variant{"dual-stack", "Dual stack", dualStack, bothFamilies}.of(createdScenario, podFailsScenario, podReturnsScenario),
	variant{"fqdn", "FQDN Nodes", longNodeNames, ipv4Only}.of(createdScenario, markedPodFailsScenario, podReturnsScenario),
	variant{"shared-ip", "Shared IP", plain, sharedIPv4}.of(sharedAddressScenarios...),
)

var undisturbedRows = []row{
	{moved, "VIPs that moved"}, {onNoNode, "on no node, s"}, {outage, "outage, s"}, {leaseWrites, "Lease writes by the product"},
}

func rollsToN2(name string, drain time.Duration) scenario {
	return scenario{
		name: name, title: fmt.Sprintf("Rolling update to n2, %g s drain", drain.Seconds()), group: "rolling-update",
		run: rollsTo(n2, drain), takes: 35*time.Second + drain,
		rows:       []row{{hadOutage, "VIPs with an outage"}, {outage, "outage, s"}, {onTwoNodes, "on two nodes, s"}},
		thresholds: []threshold{neverOver(outage, 0)},
	}
}

// stillSteers follows a scenario in which nothing should move, which a product that had stopped working would pass too.
func stillSteers(after, title string) scenario {
	return scenario{
		name: after + "-then-pod-fails", title: title + ", then pod fails", run: failPods, takes: 15 * time.Second, continues: after,
		rows:       []row{{wentStraight, "straight to n2"}},
		thresholds: []threshold{forAll(wentStraight)},
	}
}
