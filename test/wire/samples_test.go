//go:build linux

package main

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func at(seconds float64) time.Time {
	return time.Unix(0, 0).Add(time.Duration(seconds * float64(time.Second)))
}

func TestSamplesOfADetour(t *testing.T) {
	h := &history{}
	h.setHolder(at(1), n3, true)
	h.setHolder(at(10), n3, false)
	h.setHolder(at(12), n1, true)
	h.setHolder(at(13), n1, true) // kube-vip applies an address again at each tick.
	h.setHolder(at(15), n2, true)
	h.setHolder(at(16.5), n1, false)
	for second, node := range []string{9: n3, 13: n1, 14: n1, 16: n2, 17: n2, 18: n2, 19: n2, 20: ""} {
		h.questions = append(h.questions, question{asked: at(float64(second))})
		if node != "" {
			h.answer(second, node, at(float64(second)))
		}
	}
	h.answer(10, n1, at(13)) // Held back by ARP: too late to count.

	got := samples{}
	got.add(h, at(0), span{at(9), at(20)}, n2)
	want := samples{
		wentStraight: {0}, endedRight: {1}, endedServed: {1}, moved: {1}, moves: {2}, hadOutage: {1}, secondOutage: {1},
		outage: {4}, longestOutage: {3}, onNoNode: {2}, onTwoNodes: {1.5}, untilFirstUp: {1}, clientSwitches: {2},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Errorf("samples (-want +got):\n%s", diff)
	}
}

func TestAnAddressThatNobodyAnswersOnHasNotEndedRight(t *testing.T) {
	h := &history{questions: []question{{asked: at(1)}, {asked: at(2)}}}
	h.setHolder(at(0), n2, true)
	got := samples{}
	got.add(h, at(0), span{at(0), at(5)}, n2)
	if got.median(endedRight) != 0 || got.median(outage) != 4 {
		t.Errorf("got %v, want endedRight 0 and an outage of 4 s, up to the window's end", got)
	}
}
