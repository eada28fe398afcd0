//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

type verdict string

const (
	met     verdict = "ok"
	missed  verdict = "MISS"
	skipped verdict = "skip"
)

// judge prints a verdict for each threshold, and fails if one is missed.
func judge(opts options, all results) error {
	if !slices.ContainsFunc(opts.columns, column.steered) {
		return nil
	}
	if opts.timings != standin.DefaultTimings && !opts.stock {
		fmt.Printf("\nMost thresholds are set for %s, so there only the ending is judged.\n", standin.DefaultTimings)
	}
	counts := map[verdict]int{}
	for _, c := range opts.columns {
		selected := opts.scenariosIn(c)
		if !c.steered() || len(selected) == 0 {
			continue
		}
		fmt.Printf("\nThe product, %s:\n", columnTitles[c])
		for _, s := range selected {
			for _, t := range s.thresholds(c, opts) {
				v, figures := t.judge(opts, all, c, s)
				counts[v]++
				fmt.Printf("%-4s  %s: %s\n", v, s.label(t.measure), figures)
			}
			printRatios(opts, all, c, s)
		}
	}
	fmt.Printf("\n%d passed, %d failed, %d skipped\n", counts[met], counts[missed], counts[skipped])
	if counts[missed] > 0 {
		return fmt.Errorf("thresholds missed: %d", counts[missed])
	}
	return nil
}

// printRatios sets the outage beside that of the columns which no threshold is relative to.
func printRatios(opts options, all results, c column, s scenario) {
	for _, other := range []column{alone, metalLB} {
		pair := comparison{opts, all[c][s.name], all[other][s.name]}
		judged := s.judgedAgainst(other, c, opts)
		if s.printsRatio && !judged && pair.product != nil && pair.baseline != nil && pair.baseline.median(outage) > 0 {
			fmt.Printf("%-4s  %s: %s\n", "", s.label(outage), pair.ratio(outage, other))
		}
	}
}

func (s scenario) judgedAgainst(other, c column, opts options) bool {
	return slices.ContainsFunc(s.thresholds(c, opts), func(t threshold) bool { return t.against == other })
}

// thresholds lists those that a run judges in a column.
func (s scenario) thresholds(c column, opts options) []threshold {
	outcomes, times := s.outcomes, s.times
	if c.hasAgents() {
		outcomes, times = s.agents.outcomes, s.agents.times
	}
	if c == withFastAgents {
		times = s.agents.fastTimes
	}
	atRest := []threshold{forNone(twoAtRest), forAll(s.lastRow().measure)}
	if s.ownEnding {
		atRest = nil
	}
	switch {
	// On a stock kube-vip the agents never wait for an election.
	case opts.timings != standin.DefaultTimings && !s.crowded && (!s.stock || !c.hasAgents()):
		return atRest
	case opts.outcomesOnly:
		return slices.Concat(outcomes, atRest)
	default:
		return slices.Concat(outcomes, times, atRest)
	}
}

func (t threshold) judge(opts options, all results, c column, s scenario) (v verdict, figures string) {
	baseline := s.name
	if t.against != alone {
		baseline = cmp.Or(s.peersRun, s.name)
	}
	pair := comparison{opts, all[c][s.name], all[t.against][baseline]}
	switch relative := t.against != ""; {
	case t.localOnly && !opts.local():
		return skipped, "it is for policy Local"
	case relative && !slices.Contains(scenarioNames(opts.scenariosIn(t.against)), baseline):
		return skipped, fmt.Sprintf("%s did not run %s", columnTitles[t.against], baseline)
	case pair.product[t.measure] == nil || relative && pair.baseline == nil:
		return missed, "not measured"
	}
	ok, figures := t.check(pair)
	if !ok {
		return missed, figures
	}
	return met, figures
}
