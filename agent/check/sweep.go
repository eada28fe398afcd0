package check

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	// sweepInterval is the least time between two probes of one VIP on its holder, unless the first has missed.
	sweepInterval = 5 * time.Second
	// sweptPerRound bounds the cost. A sweep of 1,000 VIPs takes 50 s.
	sweptPerRound = 2
	// resultsSpacing keeps a sweep from changing the agent's report in every round.
	resultsSpacing = time.Second
)

// sweep probes each VIP on its holder in turn. Its outcomes tell people whether a VIP is served, and move nothing.
type sweep struct {
	// vips are sorted by name, and next is the index at which the search for one that is due goes on.
	vips []*vip
	next int

	listed   []record.VIPCheck
	listedAt time.Time
}

// due gives the VIPs that have begun to miss their tries first. It probes those on the other nodes too, to tell a
// fault of the holder from a check that is blocked.
func (s *sweep) due(now time.Time) (targets []*target) {
	left := sweptPerRound
	for _, v := range s.vips {
		isRetrying := v.holder.proven && v.holder.misses > 0 && v.holder.misses < failedProbes
		if isRetrying && left > 0 {
			targets = append(targets, v.targets...)
			left--
		}
	}
	for range s.vips {
		if left == 0 {
			break
		}
		s.next %= len(s.vips)
		v := s.vips[s.next]
		s.next++
		switch {
		case now.Sub(v.holder.probedAt) < sweepInterval:
			continue
		case v.holder.proven && v.holder.misses > 0:
			targets = append(targets, v.targets...)
		default:
			targets = append(targets, v.holder)
		}
		left--
	}
	return targets
}

// judgeHolder follows a probe of the holder. The outcome stands while that has only begun to miss.
func (v *vip) judgeHolder() {
	isAcceptedElsewhere := slices.ContainsFunc(v.targets, func(t *target) bool {
		return t.proven && t.misses == 0 && !t.probedAt.Before(v.holder.probedAt)
	})
	switch {
	case !v.holder.proven:
	case v.holder.misses == 0:
		v.outcome = record.Accepted
	case v.holder.misses < failedProbes:
	case v.holder.refused:
		v.outcome = record.Refused
	case isAcceptedElsewhere:
		v.outcome = record.DroppedByHolder
	case v.outcome != record.DroppedByHolder || v.othersMiss():
		v.outcome = record.DroppedEverywhere
	}
}

// othersMiss reports whether every other node has missed more often in a row than packet loss explains.
func (v *vip) othersMiss() bool {
	return !slices.ContainsFunc(v.targets, func(t *target) bool { return t.proven && t.misses < missedRounds })
}

func (s *sweep) results(now time.Time) []record.VIPCheck {
	if now.Sub(s.listedAt) < resultsSpacing {
		return s.listed
	}
	s.listed, s.listedAt = nil, now
	for _, v := range s.vips[:min(len(s.vips), record.MaxVIPReports)] {
		if v.outcome == "" {
			continue
		}
		i := slices.IndexFunc(s.listed, func(c record.VIPCheck) bool {
			return c.Holder == v.holder.node && c.Outcome == v.outcome
		})
		if i < 0 {
			i = len(s.listed)
			s.listed = append(s.listed, record.VIPCheck{Holder: v.holder.node, Outcome: v.outcome})
		}
		s.listed[i].Names = append(s.listed[i].Names, v.name)
	}
	return s.listed
}
