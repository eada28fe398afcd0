package decide

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var exhaustive = flag.Bool("exhaustive", false, "search with every gap between events, and in both orders of frames")

// fault begins with by = 1, and ends with by = -1.
type fault struct {
	name string
	// isOwn is set on a fault of the product, which must move nothing.
	isOwn bool
	apply func(l *lan, by int)
}

func allFaults() []fault {
	faults := []fault{{"no balancer", true, func(l *lan, by int) { l.noBalancer += by }}}
	names := []string{"n1", "n2", "n3"}
	for i, name := range names {
		next, last := names[(i+1)%3], names[(i+2)%3]
		faults = append(faults,
			fault{name + " is dead", false, func(l *lan, by int) { l.node(name).dead += by }},
			fault{name + " is isolated", false, func(l *lan, by int) { l.node(name).isolated += by }},
			fault{name + " has no agent", true, func(l *lan, by int) { l.node(name).killed += by }},
			fault{name + " is stalled", true, func(l *lan, by int) { l.node(name).stalled += by }},
			fault{name + " is cut from " + next, false, func(l *lan, by int) { l.cuts[[2]string{name, next}] += by }},
			fault{"an epoch reaches only its holder " + name, false, func(l *lan, by int) {
				if by < 0 {
					l.tell(l.nodes...)
					return
				}
				l.assignment = assigned(l.assignment.Spec.Epoch+1, name, next, last)
				l.tell(l.node(name))
			}})
	}
	return faults
}

// Two faults begin and end in every order, with each of some gaps between any two events. The gaps lie on either side
// of each of the protocol's times. No balancer helps, and kube-vip has the address on n1.
func TestEveryOrderOfTwoFaultsSettles(t *testing.T) {
	const ms = time.Millisecond
	gaps, frameOrders := []time.Duration{50 * ms, 4500 * ms}, []bool{false}
	if *exhaustive {
		gaps, frameOrders = []time.Duration{0, 50 * ms, 400 * ms, 750 * ms, 1200 * ms, 4500 * ms}, []bool{false, true}
	}
	faults := allFaults()
	for _, first := range faults {
		t.Run(first.name, func(t *testing.T) {
			t.Parallel()
			for _, second := range faults {
				begin, end := event{second, 1}, event{second, -1}
				for _, order := range [][3]event{{{first, -1}, begin, end}, {begin, {first, -1}, end}, {begin, end, {first, -1}}} {
					for i := range len(gaps) * len(gaps) * len(gaps) * len(frameOrders) {
						n := len(gaps)
						chosen := [3]time.Duration{gaps[i%n], gaps[i/n%n], gaps[i/n/n%n]}
						if breach := play(first, order, chosen, frameOrders[i/n/n/n]); breach != "" {
							t.Fatalf("%s; then %v after %v", breach, order, chosen)
						}
					}
				}
			}
		})
	}
}

type event struct {
	fault
	by int
}

func (e event) String() string { return fmt.Sprintf("(%s, %+d)", e.name, e.by) }

func play(first fault, events [3]event, gaps [3]time.Duration, reversed bool) (breach string) {
	l := newLAN("n1", "n2", "n3")
	if reversed {
		slices.Reverse(l.nodes)
	}
	l.node("n1").hasKubeVip = true
	l.node("n1").fences, l.node("n1").until = true, start.Add(time.Second)
	l.settle("n3", "n2", "n1")
	first.apply(l, 1)
	onlyOwn := first.isOwn
	for i, e := range events {
		l.wait(gaps[i])
		e.apply(l, e.by)
		onlyOwn = onlyOwn && e.isOwn
	}
	l.wait(6 * time.Second)
	if onlyOwn && (l.switches > 0 || l.worstCount != 1) {
		return "a fault of the product's own was noticed"
	}
	l.switches, l.worstCount = 0, 1
	l.wait(5 * time.Second)
	if l.switches > 0 || l.worstCount != 1 || !slices.Equal(l.answering(), []string{l.cached}) {
		return fmt.Sprintf("it has not settled within 6 s: on %v, and the client on %s", l.answering(), l.cached)
	}
	return ""
}
