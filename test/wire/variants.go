//go:build linux

package main

import (
	"strings"
	"time"
)

// A variant runs scenarios again, to the same thresholds, with other addresses, node names or election.
type variant struct {
	group      string
	title      string
	layout     layout
	addressing addressing
	sharing    sharing
	stock      bool
	leader     string
}

var (
	ipv6Variant          = variant{group: "ipv6", title: "IPv6", layout: dualStack, addressing: ipv6Only}
	ipv6OwnFaultsVariant = variant{group: "ipv6-protocol", title: "IPv6", layout: dualStack, addressing: ipv6Only}
	ipv6LongVariant      = variant{group: "ipv6-long", title: "IPv6", layout: dualStack, addressing: ipv6Only}
	ipv6ServingVariant   = variant{group: "ipv6-serving", title: "IPv6", layout: dualStack, addressing: ipv6Only}
	dualStackVariant     = variant{group: "dual-stack", title: "Dual stack", layout: dualStack, addressing: bothFamilies}
	fqdnVariant          = variant{group: "fqdn", title: "FQDN Nodes", layout: longNodeNames}
)

func (v variant) of(list ...scenario) []scenario {
	for i := range list {
		s := &list[i]
		s.name, s.title = v.group+"-"+s.name, v.title+", "+strings.ToLower(s.title)
		s.group, s.layout, s.addressing, s.main = v.group, s.layout|v.layout, v.addressing, s.main && s.agents == nil
		s.sharing, s.leader = v.sharing, v.leader
		if v.stock {
			*s = s.onStock()
		}
		for _, other := range []*string{&s.continues, &s.peersRun} {
			if *other != "" {
				*other = v.group + "-" + *other
			}
		}
		if (v.stock || v.sharing != unshared) && s.agents != nil {
			// -stock and -shared play the targets, and the peers' figures are those of the original.
			s.agents = s.agents.untargeted()
			s.peersRun, s.peers = strings.TrimPrefix(s.name, v.group+"-"), nil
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
