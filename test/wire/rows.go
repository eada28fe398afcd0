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
	longestGapRow     = row{longestGap, "longest gap, s"}
	restartEventRow   = row{explained, "an Event names the pod to restart"}
)

// verdictRows name the measures that a scenario may judge without listing them in its rows.
var verdictRows = []row{
	onNoNodeRow, clientSwitchesRow, movesRow, {drops, "times on no node"}, {twoAtRest, "on two nodes at rest"},
	{wentStraight, "straight to the right node"}, outageRow, secondOutageRow, onTwoNodesRow, movedRow, longestGapRow,
	{lostPackets, "lost packets"}, {resets, "TCP connections reset"}, {untilMoved, "until the client has moved, s"},
	{untilSettled, "until one node answers for good, s"}, {untilEviction, "until the first eviction, s"},
	{firstToLast, "from the first VIP to the last, s"}, {servedMeanwhile, "all on n2 before the API returns"},
	{withKubeVIP, "kube-vip has it on that node alone"},
}

// allRows adds whatever the agents are judged by.
func (s scenario) allRows() []row {
	rows := slices.Clone(s.rows)
	if s.agents != nil {
		for _, t := range slices.Concat(s.agents.outcomes, s.agents.times) {
			matches := func(r row) bool { return r.measure == t.measure }
			if i := slices.IndexFunc(verdictRows, matches); i >= 0 && !slices.ContainsFunc(rows, matches) {
				rows = append(rows, verdictRows[i])
			}
		}
	}
	if s.ownEnding {
		return rows
	}
	return append(rows, s.lastRow())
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
