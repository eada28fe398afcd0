//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

var columnTitles = map[column]string{alone: "kube-vip alone", withProduct: "with kube-vip-balancer"}

var yesOrNo = []measure{
	wentStraight, endedRight, endedServed, moved, hadOutage, secondOutage,
	caughtMidway, stayedServed, explained, callFailed, strayed, leftBehind, sentToDeadNode,
}

// printTable writes Markdown that also lines up in a terminal.
func printTable(opts options, all results) {
	header := []string{"Fault"}
	for _, c := range opts.columns {
		header = append(header, columnTitles[c])
	}
	table := [][]string{header}
	for _, s := range opts.scenarios {
		for _, r := range s.allRows() {
			line := []string{s.label(r.measure)}
			for _, c := range opts.columns {
				line = append(line, cell(s, c, r.measure, all[c][s.name]))
			}
			table = append(table, line)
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

func cell(s scenario, c column, m measure, measured samples) string {
	if !s.runsIn(c) {
		return "-"
	}
	if measured == nil {
		return "not measured"
	}
	movers, _ := measured.count(moved)
	switch {
	case measured[m] == nil:
		return "-"
	case m == leaseWrites || m == foreignWrites:
		return fmt.Sprint(measured.worst(m))
	case m == elapsed:
		return fmt.Sprintf("%.1f", measured.worst(m))
	case slices.Contains(yesOrNo, m):
		yes, of := measured.count(m)
		return fmt.Sprintf("%d of %d", yes, of)
	case s.aboutAMove && movers == 0:
		return "never moves"
	case measured.worst(m) == 0:
		return "0"
	case m == clientSwitches || m == moves:
		return fmt.Sprintf("%g (%g)", measured.median(m), measured.worst(m))
	default:
		return fmt.Sprintf("%.1f (%.1f)", measured.median(m), measured.worst(m))
	}
}
