//go:build linux

package main

import (
	"syscall"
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
	h.setHolders(at(1), n3)
	h.setHolders(at(10))
	h.setHolders(at(12), n1)
	h.setHolders(at(13), n1, n1) // A late answer and a prompt one.
	h.setHolders(at(15), n2, n1)
	h.setHolders(at(16.5), n2)
	for second, node := range []string{9: n3, 13: n1, 14: n1, 16: n2, 17: n2, 18: n2, 19: n2, 20: ""} {
		h.questions = append(h.questions, question{asked: at(float64(second))})
		if node != "" {
			h.answer(second, node, at(float64(second)))
		}
	}
	h.answer(10, n1, at(13)) // Held back by ARP: too late to count.
	for _, second := range []float64{5, 13} {
		h.connected = true
		h.disconnect(at(second), syscall.ECONNRESET)
	}
	h.disconnect(at(14), syscall.ECONNRESET) // It never worked.

	got := samples{}
	got.add(h, &service{created: at(0)}, span{at(9), at(20)}, n2)
	want := samples{
		wentStraight: {0}, endedRight: {1}, endedServed: {1}, moved: {1}, moves: {2}, hadOutage: {1}, secondOutage: {1},
		outage: {4}, longestOutage: {3}, onNoNode: {2}, onTwoNodes: {1.5}, untilFirstUp: {1}, clientSwitches: {2},
		drops: {1}, twoAtRest: {0}, lostPackets: {4}, longestGap: {4}, resets: {1}, untilMoved: {7}, untilSettled: {7.5},
		lastFailure: {6},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Errorf("samples (-want +got):\n%s", diff)
	}
}

func TestAnAddressThatNobodyAnswersOnHasNotEndedRight(t *testing.T) {
	h := &history{questions: []question{{asked: at(1)}, {asked: at(2)}}}
	h.setHolders(at(0), n2)
	got := samples{}
	got.add(h, &service{created: at(0)}, span{at(0), at(5)}, n2)
	if got.median(endedRight) != 0 || got.median(outage) != 4 {
		t.Errorf("got %v, want endedRight 0 and an outage of 4 s, up to the window's end", got)
	}
}

func TestAMoveBetweenTwoProbesHasNoGapAndNoOverlap(t *testing.T) {
	h := &history{}
	h.setHolders(at(0), n3)
	h.setHolders(at(2), n2)
	got := samples{}
	got.add(h, &service{created: at(0)}, span{at(1), at(3)}, n2)
	for m, want := range map[measure]float64{wentStraight: 1, onNoNode: 0, onTwoNodes: 0, twoAtRest: 0} {
		if got.worst(m) != want {
			t.Errorf("%s is %g, want %g", m, got.worst(m), want)
		}
	}
}

func TestASecondNodeThatGoesOnAnsweringFailsTheEnding(t *testing.T) {
	h := &history{questions: []question{{asked: at(9), answered: at(9), node: n2}}}
	h.setHolders(at(0), n3)
	h.setHolders(at(2), n3, n2)
	got := samples{}
	got.add(h, &service{created: at(0)}, span{at(1), at(9)}, n2)
	if got.worst(twoAtRest) != 1 || got.worst(endedRight) != 0 {
		t.Errorf("got %v, want twoAtRest 1 and endedRight 0, though the client is served by n2", got)
	}
}

func TestAnOverlapBeforeTheWindowDoesNotMakeAReturnAMove(t *testing.T) {
	h := &history{}
	h.setHolders(at(1), n3)
	h.setHolders(at(1), n3, n1)
	h.setHolders(at(2), n3)
	h.setHolders(at(10))
	h.setHolders(at(20), n3)
	if path := h.path(span{at(5), at(30)}); len(path) != 0 {
		t.Errorf("the address went to %v, want no move", path)
	}
}
