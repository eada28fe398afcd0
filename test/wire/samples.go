//go:build linux

package main

import (
	"cmp"
	"slices"
	"time"
)

// A measure is one thing that is measured. These are taken for each VIP in every scenario.
type measure string

const (
	// These are 1 for yes and 0 for no.
	wentStraight measure = "wentStraight"
	endedRight   measure = "endedRight"
	endedServed  measure = "endedServed"
	moved        measure = "moved"
	hadOutage    measure = "hadOutage"
	secondOutage measure = "secondOutage"
	twoAtRest    measure = "twoAtRest"

	// These are seconds.
	outage        measure = "outage"
	longestOutage measure = "longestOutage"
	onNoNode      measure = "onNoNode"
	onTwoNodes    measure = "onTwoNodes"
	untilFirstUp  measure = "untilFirstUp"
	longestGap    measure = "longestGap"
	// lastFailure counts from the fault to the last request that got no answer.
	lastFailure measure = "lastFailure"
	// These two count from when a move was due: to the client's last switch, and to the end of all trouble.
	untilMoved   measure = "untilMoved"
	untilSettled measure = "untilSettled"

	clientSwitches measure = "clientSwitches"
	moves          measure = "moves"
	lostPackets    measure = "lostPackets"
	// resets counts the TCP connections that were reset, or hung.
	resets measure = "resets"
	// drops counts the times on no node that a client would notice.
	drops measure = "drops"
)

// These are taken by the scenarios that print them.
const (
	// Yes or no.
	caughtMidway     measure = "caughtMidway"
	stayedServed     measure = "stayedServed"
	explained        measure = "explained"
	editFailed       measure = "editFailed"
	malformedRefused measure = "malformedRefused"
	heldOneLease     measure = "heldOneLease"
	heldBothLeases   measure = "heldBothLeases"
	answeredARP      measure = "answeredARP"
	advertisedByAll  measure = "advertisedByAll"
	steeredLease     measure = "steeredLease"
	leftBehind       measure = "leftBehind"
	sentToDeadNode   measure = "sentToDeadNode"
	servedMeanwhile  measure = "servedMeanwhile"
	withKubeVIP      measure = "withKubeVIP"
	asPlanned        measure = "asPlanned"
	rewritten        measure = "rewritten"
	onForbidden      measure = "onForbidden"
	drainRefused     measure = "drainRefused"
	oneOnEachSide    measure = "oneOnEachSide"
	foundServed      measure = "foundServed"
	// Counts, for each round.
	imbalance     measure = "imbalance"
	needlessMoves measure = "needlessMoves"

	// Seconds.
	failbackOutage measure = "failbackOutage"
	editTook       measure = "editTook"
	historyError   measure = "historyError"
	// forcedOutage is that in which no node was on the network.
	forcedOutage measure = "forcedOutage"
	// longestFight is the longest time on two nodes whose agents both ran.
	longestFight measure = "longestFight"

	// Per cent, for each process that lived long enough.
	memoryGrowth    measure = "memoryGrowth"
	goroutineGrowth measure = "goroutineGrowth"

	// For each agent.
	agentMiB        measure = "agentMiB"
	agentMillicores measure = "agentMillicores"

	// One figure for the whole scenario.
	withdrawals    measure = "withdrawals"
	appConnections measure = "appConnections"
	elapsed        measure = "elapsed"
	untilEviction  measure = "untilEviction"
	firstToLast    measure = "firstToLast"
	// These count the nodes' frames in a second.
	broadcastsAtRest          measure = "broadcastsAtRest"
	broadcastsWithoutBalancer measure = "broadcastsWithoutBalancer"
	broadcastsInRestarts      measure = "broadcastsInRestarts"
	leaseWrites               measure = "leaseWrites"
	foreignWrites             measure = "foreignWrites"
)

// samples holds the values of each measure.
type samples map[measure][]float64

// add measures one VIP, which belongs on a node by the window's end.
func (s samples) add(h *history, of *service, window span, right string) {
	path, outages := h.path(window), h.outages(window)
	total, longest := lengths(outages)
	gaps := h.spansWith(window, noHolder)
	inGaps, _ := lengths(gaps)
	inOverlaps, _ := lengths(h.spansWith(window, severalHolders))
	gaps = slices.DeleteFunc(gaps, func(gap span) bool { return gap.length() <= answerTimeout })
	rest := span{window.to.Add(-restTime), window.to}
	firstUp := window.to
	if len(h.changes) > 0 {
		firstUp = h.changes[0].at
	}
	lost, gap := h.losses(window)
	due, switches, lastSwitch := cmp.Or(of.due, window.from), h.switches(window), window.to
	if len(switches) > 0 {
		lastSwitch = switches[len(switches)-1].answered
	}
	for m, value := range map[measure]float64{
		wentStraight:   oneIf(slices.Equal(path, []string{right})),
		endedRight:     oneIf(h.servedBy(window.to) == right),
		moved:          oneIf(len(path) > 0),
		hadOutage:      oneIf(len(outages) > 0),
		secondOutage:   oneIf(len(outages) > 1),
		outage:         total.Seconds(),
		longestOutage:  longest.Seconds(),
		moves:          float64(len(path)),
		endedServed:    oneIf(h.servedBy(window.to) != ""),
		onNoNode:       inGaps.Seconds(),
		drops:          float64(len(gaps)),
		onTwoNodes:     inOverlaps.Seconds(),
		twoAtRest:      oneIf(len(h.spansWith(rest, severalHolders)) > 0),
		untilFirstUp:   firstUp.Sub(of.created).Seconds(),
		clientSwitches: float64(len(switches)),
		lostPackets:    float64(lost),
		longestGap:     gap.Seconds(),
		lastFailure:    span{window.from, h.lastFailure(window)}.length().Seconds(),
		resets:         float64(len(h.breaksIn(window))),
		untilMoved:     lastSwitch.Sub(due).Seconds(),
		untilSettled:   span{due, h.settledAt(window)}.length().Seconds(),
	} {
		s[m] = append(s[m], value)
	}
}

func lengths(spans []span) (total, longest time.Duration) {
	for _, s := range spans {
		total, longest = total+s.length(), max(longest, s.length())
	}
	return total, longest
}

func (s samples) median(m measure) float64 { return median(s[m]) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s samples) worst(m measure) float64 {
	return slices.Max(s[m])
}

func (s samples) sum(m measure) (sum float64) {
	for _, value := range s[m] {
		sum += value
	}
	return sum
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
