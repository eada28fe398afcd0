package simulation

import (
	"flag"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

var (
	schedules = flag.Uint64("schedules", 1000, "how many schedules to play, from seed 1")
	replay    = flag.Uint64("seed", 0, "play only this schedule, and print all that happens")
)

func TestSchedules(t *testing.T) {
	first, last := uint64(1), *schedules
	if *replay != 0 {
		first, last = *replay, *replay
	}
	var (
		mu                  sync.Mutex
		oursDown, aloneDown time.Duration
		excesses            []time.Duration
		players             errgroup.Group
	)
	players.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed <= last; seed++ {
		players.Go(func() error {
			s := newSchedule(seed)
			ours, alone := judge(s)
			if *replay != 0 {
				t.Logf("%+v\nWith the product:\n%s\nkube-vip alone:\n%s", s.setup, strings.Join(ours.trace, "\n"), strings.Join(alone.trace, "\n"))
			}
			if len(ours.violations) > 0 {
				t.Errorf("%s\n\t%v; replay with: go test ./test/simulation -run Schedules -seed %d", ours.violations[0], s.faults, seed)
			}
			mu.Lock()
			defer mu.Unlock()
			for i, v := range ours.vips {
				// A kube-vip that never competes again can be down without end when alone, which would flatter us.
				if !s.neverCompetesAgain {
					oursDown, aloneDown = oursDown+v.onNoNode, aloneDown+alone.vips[i].onNoNode
					excesses = append(excesses, v.onNoNode-alone.vips[i].onNoNode)
				}
			}
			return nil
		})
	}
	_ = players.Wait()
	if slices.Sort(excesses); len(excesses) > 0 {
		at := func(share float64) time.Duration {
			return excesses[int(share*float64(len(excesses)-1))].Round(100 * time.Millisecond)
		}
		t.Logf("Time on no node is %.2f of kube-vip alone's. Excess per VIP and schedule: least %v, median %v, 99th percentile %v, most %v.",
			oursDown.Seconds()/aloneDown.Seconds(), at(0), at(0.5), at(0.99), at(1))
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(50) {
		if diff := cmp.Diff(play(newSchedule(seed), true).trace, play(newSchedule(seed), true).trace); diff != "" {
			t.Fatalf("seed %d:\n%s", seed, diff)
		}
	}
}
