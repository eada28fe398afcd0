//go:build linux

package main

import (
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// A threshold is a bound on one measure with the product.
type threshold struct {
	measure measure
	// relative bounds need the column of kube-vip alone.
	relative bool
	check    func(product, baseline samples) (met bool, figures string)
}

func forAll(m measure) threshold {
	return threshold{measure: m, check: func(product, _ samples) (bool, string) {
		yes, of := product.count(m)
		return yes == of, fmt.Sprintf("%d of %d, want all", yes, of)
	}}
}

func forNone(m measure) threshold {
	return threshold{measure: m, check: func(product, _ samples) (bool, string) {
		yes, of := product.count(m)
		return yes == 0, fmt.Sprintf("%d of %d, want none", yes, of)
	}}
}

func atMost(m measure, limit float64) threshold {
	return threshold{measure: m, check: func(product, _ samples) (bool, string) {
		return product.median(m) <= limit, fmt.Sprintf("median %.2f, want at most %g", product.median(m), limit)
	}}
}

func neverOver(m measure, limit float64) threshold {
	return threshold{measure: m, check: func(product, _ samples) (bool, string) {
		return product.worst(m) <= limit, fmt.Sprintf("worst %.2f, want at most %g", product.worst(m), limit)
	}}
}

// noLaterThanAlone compares two clusters, so it allows for the noise between them. That is half of the shortest
// delay that the product can cause, the gate's timeout.
func noLaterThanAlone(m measure) threshold {
	const noise = 0.5
	return threshold{measure: m, relative: true, check: func(product, baseline samples) (bool, string) {
		return product.worst(m) <= baseline.worst(m)+noise,
			fmt.Sprintf("worst %.2f, want at most %.2f + %g for noise", product.worst(m), baseline.worst(m), noise)
	}}
}

func atMostTimesAlone(m measure, factor float64) threshold {
	return threshold{measure: m, relative: true, check: func(product, baseline samples) (bool, string) {
		limit := factor * baseline.median(m)
		return product.median(m) <= limit,
			fmt.Sprintf("median %.2f, want at most %g x %.2f = %.2f", product.median(m), factor, baseline.median(m), limit)
	}}
}

// judge prints a verdict for each threshold, and fails if one is missed.
func judge(opts options, all results) error {
	if !slices.Contains(opts.columns, withProduct) {
		return nil
	}
	fmt.Println()
	timed := opts.timings == standin.DefaultTimings
	if !timed {
		fmt.Printf("The thresholds are set for %s, so only where the VIPs end is judged.\n", standin.DefaultTimings)
	}
	missed := 0
	for _, s := range opts.scenarios {
		thresholds := []threshold{forAll(s.lastRow().measure)}
		if timed {
			thresholds = slices.Concat(s.thresholds, thresholds)
		}
		product, baseline := all[withProduct][s.name], all[alone][s.name]
		for _, t := range thresholds {
			verdict, figures := "MISS", "not measured"
			switch {
			case t.relative && !slices.Contains(opts.columns, alone):
				verdict, figures = "skip", "kube-vip alone was not run"
			case product[t.measure] != nil && (baseline != nil || !t.relative):
				var met bool
				if met, figures = t.check(product, baseline); met {
					verdict = "ok"
				}
			}
			if verdict == "MISS" {
				missed++
			}
			fmt.Printf("%-4s  %s: %s\n", verdict, s.label(t.measure), figures)
		}
	}
	if missed > 0 {
		return fmt.Errorf("thresholds missed: %d", missed)
	}
	return nil
}
