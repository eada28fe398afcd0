//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A script causes a fault and measures what follows.
type script func(context.Context, *trial) error

// A scenario is one fault, what to print about it, and what the product must achieve.
type scenario struct {
	name  string
	title string
	// group selects it together with others, beside "all" and one of "basic", "faults" and "maintenance".
	group      string
	layout     layout
	addressing addressing
	// lacks names the trait that it needs and a kube-vip does not have, if there is one.
	lacks func(kubeVIPBinary) string
	run   script
	// takes is a rough figure, for sharing scenarios out among workers.
	takes time.Duration
	// continues names the scenario just before, if this one goes on with its trial.
	continues string
	// productOnly means that kube-vip alone has nothing to set beside it.
	productOnly bool
	// aboutAMove means that the figures say nothing if no VIP moved.
	aboutAMove bool
	// endsAnywhere means that no node is the right one, so long as one serves.
	endsAnywhere bool
	// printsRatio sets the outage beside that of kube-vip alone, as a figure without a verdict.
	printsRatio bool
	// The ending is printed and judged for every scenario, so it is not listed in these.
	rows []row
	// outcomes hold however kube-vip's random waits fall.
	outcomes []threshold
	// times are the other thresholds, which only a benchmark run judges.
	times []threshold
}

// startingOnN3 runs a script once n3 has every VIP.
func startingOnN3(run script) script {
	return func(ctx context.Context, t *trial) error {
		if err := t.startOnPreferredNode(ctx); err != nil {
			return err
		}
		return run(ctx, t)
	}
}

func (s scenario) chain() string {
	return cmp.Or(s.continues, s.name)
}

func (s scenario) runsIn(c column) bool {
	return c == withProduct || !s.productOnly
}

func scenarioNames(list []scenario) []string {
	var names []string
	for _, s := range list {
		names = append(names, s.name)
	}
	return names
}

const basicGroup = "basic"

// scenarios run in this order.
var scenarios = slices.Concat(basicScenarios, faultScenarios, maintenanceScenarios)

// selectScenarios takes the names of scenarios and of groups, and adds the scenarios that those continue.
func selectScenarios(names []string) ([]scenario, error) {
	known := map[string][]scenario{
		basicGroup: basicScenarios, "faults": faultScenarios, "all": scenarios,
		"maintenance": maintenanceScenarios, "upkeep": maintenanceScenarios,
	}
	for _, s := range scenarios {
		known[s.name] = []scenario{s}
		if s.group != "" {
			known[s.group] = append(known[s.group], s)
		}
	}
	wanted := map[string]bool{}
	for _, name := range names {
		if known[name] == nil {
			choices := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return nil, fmt.Errorf("no scenario or group %q: there are %s", name, choices)
		}
		for _, s := range known[name] {
			wanted[s.name], wanted[s.chain()] = true, true
		}
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !wanted[s.name] }), nil
}

// skipImpossible returns the scenarios that this kube-vip can run, and prints a line for each other one.
func skipImpossible(opts options) []scenario {
	return slices.DeleteFunc(slices.Clone(opts.scenarios), func(s scenario) bool {
		if s.lacks == nil || s.lacks(opts.kubeVIP) == "" {
			return false
		}
		fmt.Printf("skip  %s: it needs %s\n", s.name, s.lacks(opts.kubeVIP))
		return true
	})
}
