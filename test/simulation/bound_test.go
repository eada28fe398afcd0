package simulation

import (
	"cmp"
	"slices"
	"time"
)

type span struct{ from, to time.Duration }

func (s span) length() time.Duration { return max(s.to-s.from, 0) }

func (s span) within(other span) time.Duration {
	return span{max(s.from, other.from), min(s.to, other.to)}.length()
}

func (s span) touches(other span) bool { return s.from <= other.to && other.from <= s.to }

// timeline has the spans that a VIP spent in one bad state: on no node, or on two.
type timeline struct {
	spans      []span
	allowances []allowance
	// resets are the times at which the state was cured, which ends every allowance made before.
	resets []time.Duration
}

func (t *timeline) add(s span) {
	if last := len(t.spans) - 1; last >= 0 && t.spans[last].to == s.from {
		t.spans[last].to = s.to
	} else if s.length() > 0 {
		t.spans = append(t.spans, s)
	}
}

func (t *timeline) allow(a allowance) { t.allowances = append(t.allowances, a) }

func (t *timeline) total() time.Duration { return t.within(span{0, never}) }

func (t *timeline) within(s span) (total time.Duration) {
	for _, own := range t.spans {
		total += own.within(s)
	}
	return total
}

// granted returns the allowances as they stand at the end of a play, in the order of their start.
func (t *timeline) granted(alone *timeline, unattended []span) (granted []allowance) {
	for _, a := range t.allowances {
		same := func(other allowance) bool { return other.cause == a.cause && other.from == a.from }
		if a.unlessShared && slices.ContainsFunc(alone.allowances, same) {
			continue
		}
		if slices.ContainsFunc(unattended, cmp.Or(a.needsBalancer, a.span).touches) {
			a.to += a.extra
		}
		if i, _ := slices.BinarySearch(t.resets, a.from+1); i < len(t.resets) {
			a.to = min(a.to, t.resets[i])
		}
		granted = append(granted, a)
	}
	slices.SortStableFunc(granted, func(a, b allowance) int { return cmp.Compare(a.from, b.from) })
	return granted
}

// comparison sets one VIP's time in a bad state against its time there under kube-vip alone.
type comparison struct {
	ours, alone time.Duration
	// allowed is the part of ours that lies within an allowance. What an event does not use, no other can.
	allowed time.Duration
	granted []allowance
}

func compare(ours, alone *timeline, unattended []span) comparison {
	c := comparison{ours: ours.total(), alone: alone.total(), granted: ours.granted(alone, unattended)}
	var counted time.Duration
	for _, a := range c.granted {
		c.allowed += ours.within(span{max(a.from, counted), a.to})
		counted = max(counted, a.to)
	}
	return c
}

// excess is positive if the bound is broken.
func (c comparison) excess() time.Duration { return c.ours - c.alone - c.allowed - roundTrips }

// verdict is a schedule played both ways. Violations are noted in ours.
type verdict struct {
	ours, alone    *world
	gaps, overlaps []comparison
	// draws are the plays of kube-vip alone so far, of which alone is the first.
	draws []*world
}

// judge plays kube-vip alone only if the verdict or the caller needs that.
func judge(s schedule, bothWays bool) verdict {
	result := verdict{ours: play(s)}
	if bothWays {
		result.alone = playAlone(s, result.ours, 0)
		result.draws = []*world{result.alone}
	}
	if !s.agentsCanAnnounce() {
		result.checkBound(s)
		return result
	}
	for i, v := range result.ours.vips {
		v.checkLimits(s)
		if promised := s.promised(); promised != nil && i < len(result.ours.nodes) {
			v.checkPromise(*promised)
		}
	}
	return result
}

// mostDraws is how often kube-vip alone is played before the bound counts as broken. What a fault costs it depends on
// its random waits, by as much as a Lease duration, so one lucky play proves nothing about the product.
const mostDraws = 20

func (r *verdict) checkBound(s schedule) {
	for i, v := range r.ours.vips {
		gaps := func(w *world) *timeline { return &w.vips[i].gaps }
		overlaps := func(w *world) *timeline { return &w.vips[i].overlaps }
		// Against its own allowances, every one counts as shared.
		if compare(&v.gaps, &timeline{allowances: v.gaps.allowances}, r.ours.unattended).excess() > 0 {
			r.checkAgainstAlone(s, "worse than alone", v.name+" was on no node", gaps)
		}
		if compare(&v.overlaps, &timeline{}, r.ours.unattended).excess() > 0 {
			r.checkAgainstAlone(s, "long overlap", v.name+" was on two nodes", overlaps)
		}
		if r.alone != nil {
			r.gaps = append(r.gaps, compare(&v.gaps, gaps(r.alone), r.ours.unattended))
			r.overlaps = append(r.overlaps, compare(&v.overlaps, overlaps(r.alone), r.ours.unattended))
		}
	}
}

func (r *verdict) checkAgainstAlone(s schedule, invariant, harm string, timelineIn func(*world) *timeline) {
	var closest comparison
	for draw := range uint64(mostDraws) {
		if draw == uint64(len(r.draws)) {
			r.draws = append(r.draws, playAlone(s, r.ours, draw))
		}
		c := compare(timelineIn(r.ours), timelineIn(r.draws[draw]), r.ours.unattended)
		if c.excess() <= 0 {
			return
		}
		if draw == 0 || c.excess() < closest.excess() {
			closest = c
		}
	}
	for _, a := range closest.granted {
		r.ours.logf("%s: allowed from %.3f to %.3f: %s", harm, a.from.Seconds(), a.to.Seconds(), a.cause)
	}
	r.ours.violate(invariant, "%s for %.1f s, against %.1f s alone and %.1f s allowed",
		harm, closest.ours.Seconds(), closest.alone.Seconds(), closest.allowed.Seconds())
}

// watchBalancers notes the spans in which no balancer leads with a working connection and current caches.
func (w *world) watchBalancers() {
	const period = 250 * time.Millisecond
	w.after(period, w.watchBalancers)
	p := w.api.leader
	attended := p != nil && !p.closed && p.leading && w.api.linkFrom(p.node) == up && p.watchesWork() &&
		w.api.refusesAssignments == 0
	if attended != w.attended {
		w.attended = attended
		for _, v := range w.vips {
			v.account()
		}
	}
	if attended {
		return
	}
	if last := len(w.unattended) - 1; last >= 0 && w.unattended[last].to >= w.now {
		w.unattended[last].to = w.now + period
	} else {
		w.unattended = append(w.unattended, span{w.now - period, w.now + period})
	}
}

func (r *replica) watchesWork() bool {
	return r.cacheLag == 0 && r.brokenWatches == [kinds]int{}
}
