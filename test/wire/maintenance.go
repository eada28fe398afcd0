//go:build linux

package main

import "time"

var drainRows = []row{outageRow, clientSwitchesRow, straightToN2Row, {elapsed, "until the command ends, s"}}

// These are also run with other kinds of address.
var (
	drainScenario = scenario{
		name: "drain", title: "kube-vip-balancer drain",
		run: startingOnN3(productDrains), takes: 40 * time.Second, productOnly: true,
		rows:     drainRows,
		outcomes: []threshold{forAll(wentStraight)},
		times:    []threshold{neverOver(outage, 0), medianAtMost(clientSwitches, 1)},
		main:     true, agents: productDrain,
	}
	kubectlDrainScenario = scenario{
		name: "kubectl-drain", title: "kubectl drain",
		run: startingOnN3(kubectlDrains), takes: 30 * time.Second, lacks: lacksKubectl,
		rows: drainRows, agents: podFailover,
	}
)

// maintenanceScenarios empty a node on purpose.
var maintenanceScenarios = []scenario{
	drainScenario,
	{
		name: "uncordon", title: "kube-vip-balancer uncordon", continues: "drain",
		run: uncordons, takes: 35 * time.Second, productOnly: true,
		rows:     []row{outageRow, clientSwitchesRow},
		outcomes: []threshold{neverOver(moves, 1)},
		times:    []threshold{neverOver(outage, 0), medianAtMost(clientSwitches, 1)},
		agents:   also(oneMove...),
	},
	kubectlDrainScenario,
	{
		name: "healer", title: "Healer repairs n3", run: healerRepairs, takes: 100 * time.Second, productOnly: true,
		rows: []row{
			{elapsed, "until the repair is asked for, s"}, {leftBehind, "still on n3 then"}, outageRow, clientSwitchesRow,
		},
		// One move away, and one back.
		outcomes: []threshold{forNone(leftBehind), neverOver(moves, 2)},
		times:    []threshold{neverOver(outage, 0), medianAtMost(clientSwitches, 2)},
		agents:   also(forNone(leftBehind), neverOver(moves, 2)),
	},
}
