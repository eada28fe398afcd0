package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

var (
	schedules  = flag.Uint64("schedules", 300, "how many schedules to play")
	firstSeed  = flag.Uint64("from", 1, "the first seed")
	stopAt     = flag.String("stop-at", "", "stop at the first schedule that breaks this invariant, or \"any\"")
	withFaults = flag.String("faults", "", "skip schedules that lack one of these faults, separated by semicolons")
	onlyShared = flag.Bool("shared", false, "skip schedules without shared addresses")
	replay     = flag.Uint64("seed", 0, "play only this schedule, and print all that happens")
)

// summarized is how many schedules the summary is drawn from.
const summarized = 1000

func TestSchedules(t *testing.T) {
	// A play's garbage is many times what it keeps.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	first, last := *firstSeed, *firstSeed+*schedules-1
	if *replay != 0 {
		first, last = *replay, *replay
	}
	var (
		mu             sync.Mutex
		gaps, overlaps []comparison
		// These sum the times on no node of the schedules in which agents announce.
		unserved, unservedAlone time.Duration
		players                 errgroup.Group
	)
	var stopped atomic.Bool
	players.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed <= last && !stopped.Load(); seed++ {
		s := newSchedule(seed)
		if !s.has(*withFaults) || *onlyShared && !s.shared {
			continue
		}
		players.Go(func() error {
			s.traced = *replay != 0
			result := judge(s, seed-first < summarized)
			ours, alone := result.ours, result.alone
			if *replay != 0 {
				t.Logf("%+v\nWith the product:\n%s\nkube-vip alone:\n%s",
					s.setup, strings.Join(ours.trace, "\n"), strings.Join(alone.trace, "\n"))
			}
			if len(ours.violations) > 0 {
				stopped.CompareAndSwap(false, slices.ContainsFunc(ours.violations, func(violation string) bool {
					return strings.HasPrefix(violation, *stopAt+": ") || *stopAt == "any"
				}))
				t.Errorf("%s\n\t%v; replay with: go test ./test/simulation -run TestSchedules -seed %d\n\t%s",
					strings.Join(ours.violations, "; "), s.faults, seed, s.store())
			}
			mu.Lock()
			defer mu.Unlock()
			// A kube-vip that never competes again can be down without end when alone, which would flatter us.
			if !s.neverCompetesAgain && seed-first < summarized {
				gaps, overlaps = append(gaps, result.gaps...), append(overlaps, result.overlaps...)
				if s.agentsCanAnnounce() {
					unserved, unservedAlone = unserved+ours.timeOnNoNode(), unservedAlone+alone.timeOnNoNode()
				}
			}
			return nil
		})
	}
	_ = players.Wait()
	t.Logf("With agents, the time on no node is %.2f of kube-vip alone's.", unserved.Seconds()/unservedAlone.Seconds())
	t.Log("Without them, the time on no node", summary(gaps))
	t.Log("Without them, the time on two nodes", summary(overlaps))
}

func (w *world) timeOnNoNode() (total time.Duration) {
	for _, v := range w.vips {
		total += v.unserved
	}
	return total
}

func (s schedule) has(faults string) bool {
	return faults == "" || !slices.ContainsFunc(strings.Split(faults, ";"), func(name string) bool {
		return !slices.ContainsFunc(s.faults, func(f fault) bool { return f.kind.name == name })
	})
}

func summary(comparisons []comparison) string {
	if len(comparisons) == 0 {
		return "was not compared."
	}
	var ours, alone time.Duration
	var excesses, margins []time.Duration
	for _, c := range comparisons {
		ours, alone = ours+c.ours, alone+c.alone
		excesses, margins = append(excesses, c.ours-c.alone), append(margins, -c.excess())
	}
	return fmt.Sprintf("is %.2f of kube-vip alone's. Per VIP and schedule:\nexcess: %s\nleft to the bound: %s",
		ours.Seconds()/alone.Seconds(), quantiles(excesses), quantiles(margins))
}

func quantiles(values []time.Duration) string {
	slices.Sort(values)
	at := func(share float64) time.Duration {
		return values[int(share*float64(len(values)-1))].Round(100 * time.Millisecond)
	}
	return fmt.Sprintf("least %v, median %v, 99th percentile %v, most %v", at(0), at(0.5), at(0.99), at(1))
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(50) {
		s := newSchedule(seed)
		s.traced = true
		if diff := cmp.Diff(play(s).trace, play(s).trace); diff != "" {
			t.Fatalf("seed %d:\n%s", seed, diff)
		}
	}
}
