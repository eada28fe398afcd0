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

var (
	ipv6Variant      = variant{"ipv6", "IPv6", dualStack, ipv6Only}
	dualStackVariant = variant{"dual-stack", "Dual stack", dualStack, bothFamilies}
)

func (v variant) of(list ...scenario) []scenario {
	for i := range list {
		s := &list[i]
		s.name, s.title = v.group+"-"+s.name, v.title+", "+strings.ToLower(s.title)
		s.group, s.layout, s.addressing, s.main = v.group, s.layout|v.layout, v.addressing, false
		for _, other := range []*string{&s.continues, &s.peersRun} {
			if *other != "" {
				*other = v.group + "-" + *other
			}
		}
		if v.layout == longNodeNames && s.agents != nil {
			s.agents = also(s.agents.outcomes...)
		}
	}
	return list
}

func (v variant) withAgentsOnly(list ...scenario) []scenario {
	for i := range list {
		list[i].agentsOnly = true
	}
	return v.of(list...)
}

// markedPodFailsScenario is for policy Cluster, where the old node goes on serving and so there must be no outage.
var markedPodFailsScenario = scenario{
	name: "pod-fails", title: "Pod fails", run: startingOnN3(podFails), takes: 45 * time.Second,
	rows:     []row{straightToN2Row, outageRow, onTwoNodesRow, onNoNodeRow},
	outcomes: []threshold{forAll(wentStraight)},
	times:    []threshold{neverOver(outage, 0)},
	agents:   also(oneMove...),
}
