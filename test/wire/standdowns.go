//go:build linux

package main

import (
	"maps"
	"regexp"
	"slices"
	"time"
)

// changeOfCharge matches the lines of an agent's log that say who is in charge. They bear on no verdict.
var changeOfCharge = regexp.MustCompile(`"time":"([^"]+)","level":"INFO","msg":"(Standing down|Following the balancer)`)

func (s *soak) readStandDowns() {
	s.standDowns = map[string][]span{}
	for name, n := range s.nodes {
		if n.agent != nil {
			s.standDowns[name] = standDownsIn(n.agent.Logs(), s.window.to)
		}
	}
}

func standDownsIn(log string, end time.Time) (spans []span) {
	open := false
	for _, match := range changeOfCharge.FindAllStringSubmatch(log, -1) {
		at, err := time.Parse(time.RFC3339Nano, match[1])
		standsDown := match[2] == "Standing down"
		if err != nil || standsDown == open {
			continue
		}
		open = standsDown
		if open {
			spans = append(spans, span{at, end})
		} else {
			spans[len(spans)-1].to = at
		}
	}
	return spans
}

// inStandDowns returns the mishaps that began in one.
func (s *soak) inStandDowns(mishaps []mishap) []mishap {
	all := slices.Concat(slices.Collect(maps.Values(s.standDowns))...)
	return slices.DeleteFunc(slices.Clone(mishaps), func(m mishap) bool {
		return !slices.ContainsFunc(all, func(down span) bool { return down.contains(m.from) })
	})
}
