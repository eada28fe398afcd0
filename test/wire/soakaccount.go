//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	clockFormat = "15:04:05.000"
	// aftermath is how long a fault that has ended may still be the cause of something.
	aftermath = settleLimit
	// listedOutages keeps the account of a column short.
	listedOutages = 12
)

// A mishap is a time in which one VIP had no answer, or two.
type mishap struct {
	span
	service string
	// nodes is empty for an outage.
	nodes string
}

// sampleVIPs takes the samples, and gives an account of the schedule and of what went wrong in it.
func (s *soak) sampleVIPs() {
	var switchDown []span
	for i, f := range s.schedule {
		if f.name == switchDownFault {
			switchDown = append(switchDown, s.played[i])
		}
	}
	var outages, fights []mishap
	var strays []string
	for i, service := range s.services {
		s.recorder.with(service.vips[0], func(h *history) {
			right := s.rightNode(i)
			s.samples.add(h, service, s.window, right)
			if got := h.servedBy(s.window.to); got != right {
				strays = append(strays, fmt.Sprintf("  %s is on %v and served by %q, want %s\n",
					service.name, h.holders(), got, right))
			}
			avoidable := without(h.outages(s.window), switchDown...)
			total, _ := lengths(avoidable)
			s.samples[forcedOutage] = append(s.samples[forcedOutage], s.samples[outage][i]-total.Seconds())
			s.samples[outage][i] = total.Seconds()
			for _, o := range avoidable {
				outages = append(outages, mishap{span: o, service: service.name})
			}
			if s.hasAgents() {
				fights = append(fights, s.sampleFights(h, service)...)
			}
		})
	}

	if s.hasAgents() {
		s.tell("Schedule of seed %d, from %s:\n%s",
			s.opts.soakSeed, s.window.from.Format(clockFormat), describeSchedule(s.schedule))
		s.tellOfFights(fights)
		s.tell("Breaches, on the wrong node in the end: %d\n%s", len(strays), strings.Join(strays, ""))
	}
	s.tell("Causing or undoing a fault ended at most %.1f s after its time.\n", s.lateness().Seconds())
	for _, name := range nodeNames {
		s.tell("kube-vip on %s ended by itself %d times.\n", name, s.nodes[name].kubeVIPExits.Load())
	}
	s.tell("Outage of all VIPs, %s: %.0f s, and %.0f s more with the switch down.\n",
		columnTitles[s.column], s.samples.sum(outage), s.samples.sum(forcedOutage))
	s.tell("The worst outages:\n")
	groups := groupMishaps(outages)
	slices.SortStableFunc(groups, func(a, b []mishap) int { return cmp.Compare(summed(b), summed(a)) })
	for _, group := range groups[:min(len(groups), listedOutages)] {
		s.tellOf(group)
	}
}

func (s *soak) tellOfFights(fights []mishap) {
	s.tell("Breaches, on two nodes for over %s while both agents ran: %d\n", fightLimit, len(fights))
	for _, group := range groupMishaps(fights) {
		s.tellOf(group)
	}
}

// sampleFights returns those that are over the limit.
func (s *soak) sampleFights(h *history, of *service) (breaches []mishap) {
	var longest time.Duration
	for i, one := range nodeNames {
		for _, other := range nodeNames[i+1:] {
			absences := slices.Concat(s.agentAbsences[one], s.agentAbsences[other])
			for _, fight := range without(h.spansOnBoth(s.window, one, other), absences...) {
				longest = max(longest, fight.length())
				if fight.length() > fightLimit {
					breaches = append(breaches, mishap{fight, of.name, one + " and " + other})
				}
			}
		}
	}
	s.samples[longestFight] = append(s.samples[longestFight], longest.Seconds())
	return breaches
}

// lateness is the most by which a fault began or was undone after its time.
func (s *soak) lateness() (most time.Duration) {
	for i, f := range s.schedule {
		if played := s.played[i]; !played.to.IsZero() {
			most = max(most, played.from.Sub(s.window.from)-f.from, played.to.Sub(s.window.from)-f.to)
		}
	}
	return most
}

// groupMishaps puts together those that begin within seconds of each other, since one cause strikes many VIPs.
func groupMishaps(mishaps []mishap) (groups [][]mishap) {
	slices.SortStableFunc(mishaps, func(a, b mishap) int { return a.from.Compare(b.from) })
	for _, m := range mishaps {
		if last := len(groups) - 1; last >= 0 && m.from.Sub(groups[last][0].from) < recoveryTime {
			groups[last] = append(groups[last], m)
		} else {
			groups = append(groups, []mishap{m})
		}
	}
	return groups
}

func summed(group []mishap) (sum time.Duration) {
	for _, m := range group {
		sum += m.length()
	}
	return sum
}

// tellOf describes the longest of a group, and the faults around it.
func (s *soak) tellOf(group []mishap) {
	worst := slices.MaxFunc(group, func(a, b mishap) int { return cmp.Compare(a.length(), b.length()) })
	offset := func(at time.Time) float64 { return at.Sub(s.window.from).Seconds() }
	what := "had no answer"
	if worst.nodes != "" {
		what = "was on " + worst.nodes
	}
	s.tell("  %s, at %.1f s: %s %s for %.1f s; %d such, %.0f s in all\n", worst.from.Format(clockFormat),
		offset(worst.from), worst.service, what, worst.length().Seconds(), len(group), summed(group).Seconds())
	for i, played := range s.played {
		state := "in force"
		if !played.overlaps(worst.span) {
			state = "just over"
		}
		if played.overlaps(span{worst.from.Add(-aftermath), worst.to}) {
			s.tell("      %-9s  %7.1f to %7.1f s  %s\n", state, offset(played.from), offset(played.to), s.schedule[i])
		}
	}
}

func (t *trial) tell(format string, args ...any) {
	t.account += fmt.Sprintf(format, args...)
}
