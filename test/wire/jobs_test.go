//go:build linux

package main

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func planned(t *testing.T, group string) options {
	t.Helper()
	selected, err := selectScenarios([]string{group})
	if err != nil {
		t.Fatal(err)
	}
	return options{scenarios: selected, columns: allColumns, clusters: 4, timings: standin.DefaultTimings}
}

func TestEveryScenarioIsPlannedOnceAndAfterTheOneThatItContinues(t *testing.T) {
	for _, trimmed := range []bool{false, true} {
		opts := planned(t, "all")
		opts.brief, opts.mainOnly = trimmed, trimmed
		got := map[column][]string{}
		together, apart := planJobs(opts)
		for _, j := range slices.Concat(together, apart) {
			got[j.column] = append(got[j.column], scenarioNames(j.scenarios)...)
			for i, s := range j.scenarios {
				if s.continues != "" && (i == 0 || j.scenarios[i-1].name != s.continues) {
					t.Errorf("%s: %s does not follow %s", j.column, s.name, s.continues)
				}
				if s.layout != j.scenarios[0].layout {
					t.Errorf("%s: %s shares a cluster with another layout", j.column, s.name)
				}
			}
		}
		for _, c := range opts.columns {
			want := slices.Compact(slices.Sorted(slices.Values(scenarioNames(opts.scenariosIn(c)))))
			if diff := cmp.Diff(want, slices.Sorted(slices.Values(got[c]))); diff != "" {
				t.Errorf("%s (-want +got):\n%s", c, diff)
			}
		}
	}
}

func TestAStackedClusterPlaysOneTrial(t *testing.T) {
	opts := planned(t, controlPlaneGroup)
	opts.clusters = 1
	jobs, _ := planJobs(opts)
	if len(jobs) == 0 {
		t.Fatal("nothing is planned")
	}
	for _, j := range jobs {
		if slices.ContainsFunc(j.scenarios[1:], func(s scenario) bool { return s.continues == "" }) {
			t.Errorf("%v share a cluster", scenarioNames(j.scenarios))
		}
	}
}

func TestABriefRunOfTheTargetsSkipsNoRatio(t *testing.T) {
	opts := planned(t, "targets")
	opts.brief = true
	for _, c := range []column{withAgents, withFastAgents} {
		for _, s := range opts.scenariosIn(c) {
			for _, limit := range s.thresholds(c, opts) {
				if v, why := limit.judge(opts, results{}, c, s); v != missed {
					t.Errorf("%s, %s, with nothing measured: %s (%s), want a miss", c, s.name, v, why)
				}
			}
		}
	}
}
