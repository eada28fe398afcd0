//go:build linux

package main

import (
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
	if !slices.Contains(opts.columns, withProduct) {
		return nil
	}
	fmt.Println()
	if opts.timings != standin.DefaultTimings {
		fmt.Printf("The thresholds are set for %s, so only where the VIPs end is judged.\n", standin.DefaultTimings)
	}
	counts := map[verdict]int{}
	for _, s := range opts.scenarios {
		c := comparison{opts, all[withProduct][s.name], all[alone][s.name]}
		for _, t := range s.thresholds(opts) {
			v, figures := t.judge(c)
			counts[v]++
			fmt.Printf("%-4s  %s: %s\n", v, s.label(t.measure), figures)
		}
		if s.printsRatio && c.product != nil && c.alone != nil && c.alone.median(outage) > 0 {
			ratio := c.product.median(outage) / c.alone.median(outage)
			fmt.Printf("%-4s  %s: the median is %.2f times that of kube-vip alone\n", "", s.label(outage), ratio)
		}
	}
	fmt.Printf("\n%d passed, %d failed, %d skipped\n", counts[met], counts[missed], counts[skipped])
	if counts[missed] > 0 {
		return fmt.Errorf("thresholds missed: %d", counts[missed])
	}
	return nil
}

// thresholds lists those that a run judges.
func (s scenario) thresholds(opts options) []threshold {
	atRest := []threshold{forNone(twoAtRest), forAll(s.lastRow().measure)}
	switch {
	case opts.timings != standin.DefaultTimings:
		return atRest
	case opts.outcomesOnly:
		return slices.Concat(s.outcomes, atRest)
	default:
		return slices.Concat(s.outcomes, s.times, atRest)
	}
}

func (t threshold) judge(c comparison) (v verdict, figures string) {
	switch {
	case t.localOnly && !c.opts.local():
		return skipped, "it is for policy Local"
	case t.relative && !slices.Contains(c.opts.columns, alone):
		return skipped, "kube-vip alone was not run"
	case c.product[t.measure] == nil || t.relative && c.alone == nil:
		return missed, "not measured"
	}
	ok, figures := t.check(c)
	if !ok {
		return missed, figures
	}
	return met, figures
}
