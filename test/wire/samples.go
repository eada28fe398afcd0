//go:build linux

package main

import (
	"slices"
	"time"
)

// A measure is one thing that is measured for each Service in every scenario.
type measure string

const (
	// These are 1 for yes and 0 for no.
	wentStraight measure = "wentStraight"
	endedRight   measure = "endedRight"
	moved        measure = "moved"
	secondOutage measure = "secondOutage"

	// These are seconds.
	outage       measure = "outage"
	onNoNode     measure = "onNoNode"
	onTwoNodes   measure = "onTwoNodes"
	untilFirstUp measure = "untilFirstUp"

	clientSwitches measure = "clientSwitches"
)

// samples holds one value per Service for each measure.
type samples map[measure][]float64

// add measures one VIP, which was created at a moment and belongs on a node by the window's end.
func (s samples) add(h *history, created time.Time, window span, right string) {
	path, outages := h.path(window), h.outages(window)
	var totalOutage time.Duration
	for _, o := range outages {
		totalOutage += o.length()
	}
	firstUp := window.to
	if len(h.changes) > 0 {
		firstUp = h.changes[0].at
	}
	for m, value := range map[measure]float64{
		wentStraight:   oneIf(slices.Equal(path, []string{right})),
		endedRight:     oneIf(h.servedBy(window.to) == right),
		moved:          oneIf(len(path) > 0),
		secondOutage:   oneIf(len(outages) > 1),
		outage:         totalOutage.Seconds(),
		onNoNode:       h.timeWith(window, func(holders int) bool { return holders == 0 }).Seconds(),
		onTwoNodes:     h.timeWith(window, func(holders int) bool { return holders > 1 }).Seconds(),
		untilFirstUp:   firstUp.Sub(created).Seconds(),
		clientSwitches: float64(len(h.switches(window))),
	} {
		s[m] = append(s[m], value)
	}
}

func (s samples) median(m measure) float64 {
	sorted := slices.Sorted(slices.Values(s[m]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s samples) worst(m measure) float64 {
	return slices.Max(s[m])
}

func (s samples) count(m measure) (yes, of int) {
	for _, value := range s[m] {
		yes += int(value)
	}
	return yes, len(s[m])
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
