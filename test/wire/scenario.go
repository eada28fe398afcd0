//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A scenario is one fault, what to print about it, and what the product must achieve.
type scenario struct {
	name  string
	title string
	run   func(context.Context, *trial) error
	// takes is a rough figure, for sharing scenarios out among lanes.
	takes time.Duration
	// continues names the scenario just before, if this one goes on with its trial.
	continues string
	// aboutAMove means that the figures say nothing if no VIP moved.
	aboutAMove bool
	// Ending on the right node is printed and judged for every scenario, so it is not listed in these.
	rows       []row
	thresholds []threshold
}

// A row puts a measure in the table.
type row struct {
	measure measure
	label   string
}

func (s scenario) chain() string {
	return cmp.Or(s.continues, s.name)
}

func (s scenario) allRows() []row {
	return append(slices.Clone(s.rows), row{endedRight, "ends on the right node"})
}

func (s scenario) label(m measure) string {
	for _, r := range s.allRows() {
		if r.measure == m {
			return s.title + ": " + r.label
		}
	}
	return s.title + ": " + string(m)
}

func scenarioNames(list []scenario) []string {
	var names []string
	for _, s := range list {
		names = append(names, s.name)
	}
	return names
}

// selectScenarios adds those that the named ones continue.
func selectScenarios(names []string) ([]scenario, error) {
	known := scenarioNames(scenarios)
	wanted := map[string]bool{}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("no scenario %q: there are %s", name, strings.Join(known, ", "))
		}
		wanted[name], wanted[scenarios[i].chain()] = true, true
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !wanted[s.name] }), nil
}
