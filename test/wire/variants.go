//go:build linux

package main

import (
	"strings"
	"time"
)

// A variant runs scenarios again, to the same thresholds, with other addresses or node names.
type variant struct {
	group      string
	title      string
	layout     layout
	addressing addressing
}

func (v variant) of(list ...scenario) []scenario {
	for i := range list {
		s := &list[i]
		s.name, s.title = v.group+"-"+s.name, v.title+", "+strings.ToLower(s.title)
		s.group, s.layout, s.addressing = v.group, v.layout, v.addressing
		if s.continues != "" {
			s.continues = v.group + "-" + s.continues
		}
	}
	return list
}

// markedPodFailsScenario is for policy Cluster, where the old node goes on serving and so there must be no outage.
var markedPodFailsScenario = scenario{
	name: "pod-fails", title: "Pod fails", run: startingOnN3(podFails), takes: 45 * time.Second,
	rows:     []row{straightToN2Row, outageRow, onTwoNodesRow, onNoNodeRow},
	outcomes: []threshold{forAll(wentStraight)},
	times:    []threshold{neverOver(outage, 0)},
}
