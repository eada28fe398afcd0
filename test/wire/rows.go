//go:build linux

package main

import "slices"

// A row puts a measure in the table.
type row struct {
	measure measure
	label   string
}

var (
	straightToN2Row   = row{wentStraight, "straight to n2"}
	outageRow         = row{outage, "outage, s"}
	secondOutageRow   = row{secondOutage, "second outage while n3 still reads Ready"}
	onNoNodeRow       = row{onNoNode, "on no node, s"}
	onTwoNodesRow     = row{onTwoNodes, "on two nodes, s"}
	clientSwitchesRow = row{clientSwitches, "times the client switched node"}
	movedRow          = row{moved, "VIPs that moved"}
	movesRow          = row{moves, "moves"}
	leaseWritesRow    = row{leaseWrites, "Lease writes by the product"}
	restartEventRow   = row{explained, "an Event names the pod to restart"}
)

// verdictRows name the measures that a scenario may judge without having them in the table.
var verdictRows = []row{
	onNoNodeRow, clientSwitchesRow, movesRow, {drops, "times on no node"}, {twoAtRest, "on two nodes at rest"},
}

func (s scenario) allRows() []row {
	return append(slices.Clone(s.rows), s.lastRow())
}

func (s scenario) lastRow() row {
	if s.endsAnywhere {
		return row{endedServed, "ends served by one node"}
	}
	return row{endedRight, "ends on the right node"}
}

func (s scenario) label(m measure) string {
	for _, r := range slices.Concat(s.allRows(), verdictRows) {
		if r.measure == m {
			return s.title + ": " + r.label
		}
	}
	return s.title + ": " + string(m)
}
