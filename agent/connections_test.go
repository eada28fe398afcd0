package agent

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestConnectionsAreCountedAfterAWhileAndThenSeldom(t *testing.T) {
	type results = map[netip.Addr]bool
	a, b, start := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), time.Unix(1e9, 0)
	var c connections
	step := func(second time.Duration, draining []netip.Addr, wantCounted ...netip.Addr) {
		t.Helper()
		now := start.Add(second * time.Second)
		c.follow(now, draining)
		if got := slices.SortedFunc(slices.Values(c.begin(now)), netip.Addr.Compare); !slices.Equal(got, wantCounted) {
			t.Fatalf("at %d s it counts %v, want %v", second, got, wantCounted)
		}
	}
	finish := func(connected results, err error, want results) {
		t.Helper()
		c.finish(connected, err)
		if !maps.Equal(c.results(), want) {
			t.Fatalf("got %v, want %v", c.results(), want)
		}
	}
	both := []netip.Addr{a, b}
	step(0, both[:1])
	step(1, both)
	step(2, both, a)
	step(3, both) // one count at a time
	finish(results{a: true}, nil, results{a: true})
	step(3, both, a, b)
	finish(results{a: true}, nil, results{a: true, b: false})
	step(7, both)
	step(8, both, a, b)
	finish(nil, errors.New("no conntrack"), results{})

	// A count that began before a VIP left and came back says nothing about it.
	step(13, both, a, b)
	step(13, both[:1])
	step(13, both)
	finish(nil, nil, results{a: false})
}
