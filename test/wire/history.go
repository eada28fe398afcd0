//go:build linux

package main

import (
	"slices"
	"time"
)

// answerTimeout is how long the client waits for an answer. The kernel holds questions back while ARP is
// unresolved and sends them late, and those must not hide an outage.
const answerTimeout = 500 * time.Millisecond

// A history is what the prober and the client saw of one VIP.
type history struct {
	changes   []change
	questions []question
	// connected is true while the client's TCP connection works.
	connected bool
	breaks    []breakage
	// answeredARP is set if any node ever did, whatever the changes go by.
	answeredARP bool
}

// A breakage is the end of a TCP connection that had worked.
type breakage struct {
	at    time.Time
	cause error
}

// A change says which nodes answered ARP or NDP for the address from a moment on.
type change struct {
	at      time.Time
	holders []string
}

// A question is one datagram of the client. node is empty unless it was answered in time.
type question struct {
	asked    time.Time
	answered time.Time
	node     string
}

type span struct{ from, to time.Time }

func (s span) length() time.Duration { return max(0, s.to.Sub(s.from)) }

func (s span) within(window span) span {
	if s.from.Before(window.from) {
		s.from = window.from
	}
	if s.to.After(window.to) {
		s.to = window.to
	}
	return s
}

func (s span) overlaps(other span) bool { return s.within(other).length() > 0 }

// without returns what is left of some spans once others are cut out of them.
func without(spans []span, cuts ...span) []span {
	for _, cut := range cuts {
		var left []span
		for _, s := range spans {
			for _, piece := range []span{{s.from, cut.from}, {cut.to, s.to}} {
				if piece.overlaps(s) {
					left = append(left, piece.within(s))
				}
			}
		}
		spans = left
	}
	return spans
}

func (s span) contains(moment time.Time) bool {
	return !moment.Before(s.from) && !moment.After(s.to)
}

func (h *history) holders() []string {
	if len(h.changes) == 0 {
		return nil
	}
	return h.changes[len(h.changes)-1].holders
}

// setHolders records who answered a probe. Leavers go first, so that a clean move is never on two nodes.
func (h *history) setHolders(at time.Time, nodes ...string) {
	silent := func(holder string) bool { return !slices.Contains(nodes, holder) }
	if stayers := slices.DeleteFunc(slices.Clone(h.holders()), silent); len(stayers) < len(h.holders()) {
		h.changes = append(h.changes, change{at, stayers})
	}
	for _, node := range nodes {
		if !slices.Contains(h.holders(), node) {
			h.changes = append(h.changes, change{at, append(slices.Clone(h.holders()), node)})
		}
	}
}

func (h *history) answer(number int, node string, at time.Time) {
	if q := &h.questions[number]; at.Sub(q.asked) <= answerTimeout {
		q.node, q.answered = node, at
	}
}

// disconnect takes no cause if the client itself ended the connection.
func (h *history) disconnect(at time.Time, cause error) {
	if h.connected && cause != nil {
		h.breaks = append(h.breaks, breakage{at, cause})
	}
	h.connected = false
}

func (h *history) breaksIn(window span) []breakage {
	return slices.DeleteFunc(slices.Clone(h.breaks), func(b breakage) bool { return !window.contains(b.at) })
}

// servedBy returns the node that alone holds the address and also answers the client, or "".
func (h *history) servedBy(now time.Time) string {
	for _, q := range slices.Backward(h.questions) {
		if q.node == "" && now.Sub(q.asked) <= answerTimeout {
			continue
		}
		if slices.Equal(h.holders(), []string{q.node}) {
			return q.node
		}
		break
	}
	return ""
}

// path lists the nodes that took the address within the window. A return to the same node is no move.
func (h *history) path(window span) []string {
	var path, before []string
	var last string
	for _, c := range h.changes {
		if len(c.holders) > len(before) {
			taker := c.holders[len(c.holders)-1]
			if taker != last && window.contains(c.at) {
				path = append(path, taker)
			}
			last = taker
		}
		if len(c.holders) == 1 && c.at.Before(window.from) {
			// Another node may have joined it, and left again.
			last = c.holders[0]
		}
		before = c.holders
	}
	return path
}

// spansWith lists the times in which the number of holders passed a test, from the VIP's first holder on.
func (h *history) spansWith(window span, test func(holders int) bool) []span {
	var spans []span
	for i, c := range h.changes {
		lasted := span{c.at, window.to}
		if i+1 < len(h.changes) {
			lasted.to = h.changes[i+1].at
		}
		lasted = lasted.within(window)
		if test(len(c.holders)) && lasted.length() > 0 {
			spans = append(spans, lasted)
		}
	}
	return spans
}

// spansOnBoth lists the times in which two nodes both held the address, whatever the third did.
func (h *history) spansOnBoth(window span, one, other string) []span {
	var spans []span
	open := false
	for _, c := range h.changes {
		both := slices.Contains(c.holders, one) && slices.Contains(c.holders, other)
		if both && !open {
			spans = append(spans, span{c.at, window.to}.within(window))
		} else if open && !both {
			last := &spans[len(spans)-1]
			*last = span{last.from, c.at}.within(window)
		}
		open = both
	}
	return spans
}

func noHolder(holders int) bool       { return holders == 0 }
func severalHolders(holders int) bool { return holders > 1 }

// outages run from the first unanswered question to the next answer.
func (h *history) outages(window span) []span {
	var outages []span
	open := false
	for _, q := range h.questions {
		mayYetBeAnswered := window.to.Sub(q.asked) <= answerTimeout
		switch {
		case !window.contains(q.asked):
		case q.node == "" && !open && !mayYetBeAnswered:
			outages, open = append(outages, span{q.asked, window.to}), true
		case q.node != "" && open:
			outages[len(outages)-1].to, open = q.answered, false
		}
	}
	return outages
}

// losses counts the unanswered questions, and finds the longest time without an answer in which there was one.
func (h *history) losses(window span) (lost int, longestGap time.Duration) {
	lastAnswer, open := window.from, false
	for _, q := range h.questions {
		switch {
		case !window.contains(q.asked):
		case q.node != "":
			if open {
				longestGap = max(longestGap, q.answered.Sub(lastAnswer))
			}
			lastAnswer, open = q.answered, false
		case window.to.Sub(q.asked) > answerTimeout:
			lost, open = lost+1, true
		}
	}
	if open {
		longestGap = max(longestGap, window.to.Sub(lastAnswer))
	}
	return lost, longestGap
}

// lastFailure returns when the last question of the window was asked that got no answer, or zero.
func (h *history) lastFailure(window span) time.Time {
	for _, q := range slices.Backward(h.questions) {
		if q.node == "" && window.contains(q.asked) && window.to.Sub(q.asked) > answerTimeout {
			return q.asked
		}
	}
	return time.Time{}
}

// settledAt is the end of the last time in which no node answered, or several did, or the client got no answer.
// The blink of a later move does not count.
func (h *history) settledAt(window span) time.Time {
	const blink = 2 * probeInterval
	settled := window.from
	unsettled := slices.Concat(h.spansWith(window, noHolder), h.spansWith(window, severalHolders), h.outages(window))
	for _, s := range unsettled {
		if s.length() > blink && s.to.After(settled) {
			settled = s.to
		}
	}
	return settled
}

// switches lists the first answer after each change of the answering node.
func (h *history) switches(window span) []question {
	var switches []question
	var last string
	for _, q := range h.questions {
		if q.node == "" {
			continue
		}
		if last != "" && q.node != last && window.contains(q.asked) {
			switches = append(switches, q)
		}
		last = q.node
	}
	return switches
}
