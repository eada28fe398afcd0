//go:build linux

package main

import (
	"cmp"
	"slices"
	"time"
)

// A job is what one cluster runs: scenarios of one column and one layout.
type job struct {
	column    column
	scenarios []scenario
	takes     time.Duration
}

// planJobs returns jobs that fill the clusters about evenly, longest first, and apart those that must run alone.
func planJobs(opts options) (together, apart []job) {
	var chains []job
	var total time.Duration
	for _, c := range opts.columns {
		for _, s := range opts.scenariosIn(c) {
			if s.continues == "" {
				chains = append(chains, job{column: c})
			}
			chains[len(chains)-1].add(s)
			total += s.takesIn(c)
		}
	}
	// Shorter jobs would end more evenly, but each has a cluster to start, which disturbs the others.
	longest := total / time.Duration(opts.clusters)
	longestFirst := func(a, b job) int { return cmp.Compare(b.takes, a.takes) }
	slices.SortStableFunc(chains, longestFirst)
	for _, chain := range chains {
		i := slices.IndexFunc(together, func(j job) bool {
			return j.column == chain.column && j.scenarios[0].layout == chain.scenarios[0].layout &&
				!j.scenarios[0].layout.has(stacked) && (j.takes+chain.takes <= longest || opts.clusters == 1)
		})
		switch {
		case chain.scenarios[0].disturbs:
			apart = append(apart, chain)
		case i < 0:
			together = append(together, chain)
		default:
			together[i].add(chain.scenarios...)
		}
	}
	slices.SortStableFunc(together, longestFirst)
	return together, apart
}

func (j *job) add(list ...scenario) {
	for _, s := range list {
		j.scenarios, j.takes = append(j.scenarios, s), j.takes+s.takesIn(j.column)
	}
}
