//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

var yesOrNo = []measure{
	wentStraight, endedRight, endedServed, moved, hadOutage, secondOutage,
	caughtMidway, stayedServed, explained, editFailed, malformedRefused, leftBehind, sentToDeadNode, servedMeanwhile,
	steeredLease, withKubeVIP, heldOneLease, heldBothLeases, answeredARP, advertisedByAll, oneOnEachSide, foundServed,
}

// printTable writes Markdown that also lines up in a terminal.
func printTable(opts options, all results) {
	columns := slices.DeleteFunc(slices.Clone(opts.columns), func(c column) bool { return len(opts.scenariosIn(c)) == 0 })
	header := []string{"Fault"}
	for _, c := range columns {
		header = append(header, columnTitles[c])
	}
	table := [][]string{header}
	for _, s := range opts.scenarios {
		for _, r := range s.allRows() {
			line := []string{s.label(r.measure)}
			for _, c := range columns {
				text := "-"
				if s.runsIn(c, opts) {
					text = cell(s, r.measure, all[c][s.name])
				}
				line = append(line, text)
			}
			if slices.ContainsFunc(line[1:], func(text string) bool { return text != "-" }) {
				table = append(table, line)
			}
		}
	}

	widths := make([]int, len(header))
	for _, line := range table {
		for i, text := range line {
			widths[i] = max(widths[i], len(text))
		}
	}
	for number, line := range table {
		for i, text := range line {
			fmt.Printf("| %-*s ", widths[i], text)
		}
		fmt.Println("|")
		if number == 0 {
			for _, width := range widths {
				fmt.Print("|", strings.Repeat("-", width+2))
			}
			fmt.Println("|")
		}
	}
}

func cell(s scenario, m measure, measured samples) string {
	if measured == nil {
		return "not measured"
	}
	movers, _ := measured.count(moved)
	switch {
	case measured[m] == nil:
		return "-"
	case m == leaseWrites || m == foreignWrites || m == withdrawals || m == appConnections:
		return fmt.Sprint(measured.worst(m))
	case m == elapsed || m == untilEviction || m == firstToLast:
		return fmt.Sprintf("%.2f", measured.worst(m))
	case slices.Contains(yesOrNo, m):
		yes, of := measured.count(m)
		return fmt.Sprintf("%d of %d", yes, of)
	case s.aboutAMove && movers == 0:
		return "never moves"
	case measured.worst(m) == 0:
		return "0"
	case m == clientSwitches || m == moves || m == lostPackets || m == resets:
		return fmt.Sprintf("%g (%g)", measured.median(m), measured.worst(m))
	default:
		return fmt.Sprintf("%.2f (%.2f)", measured.median(m), measured.worst(m))
	}
}
