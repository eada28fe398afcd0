//go:build linux

package main

import "time"

var drainRows = []row{
	{outage, "outage, s"}, {clientSwitches, "times the client switched node"}, {wentStraight, "straight to n2"},
	{elapsed, "until the command ends, s"},
}

// upkeepScenarios empty a node on purpose.
var upkeepScenarios = []scenario{
	{
		name: "drain", title: "kube-vip-balancer drain", run: productDrains, takes: 40 * time.Second, productOnly: true,
		rows: drainRows, thresholds: []threshold{neverOver(outage, 0), atMost(clientSwitches, 1)},
	},
	{
		name: "uncordon", title: "kube-vip-balancer uncordon", run: uncordons, takes: 35 * time.Second, productOnly: true,
		continues:  "drain",
		rows:       []row{{outage, "outage, s"}, {clientSwitches, "times the client switched node"}},
		thresholds: []threshold{neverOver(outage, 0), atMost(clientSwitches, 1)},
	},
	{
		name: "kubectl-drain", title: "kubectl drain", run: kubectlDrains, takes: 30 * time.Second, lacks: lacksKubectl,
		rows: drainRows,
	},
	{
		name: "healer", title: "Healer repairs n3", run: healerRepairs, takes: 100 * time.Second, productOnly: true,
		rows: []row{
			{elapsed, "until the repair is asked for, s"}, {leftBehind, "still on n3 then"},
			{outage, "outage, s"}, {clientSwitches, "times the client switched node"},
		},
		// One switch away, and one back.
		thresholds: []threshold{forNone(leftBehind), neverOver(outage, 0), atMost(clientSwitches, 2)},
	},
}
