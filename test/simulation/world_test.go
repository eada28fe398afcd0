// Package simulation runs the real placement, gate and move logic on a fake clock, against a model of kube-vip's
// election. One seed gives one schedule of faults, which is played with the product and with kube-vip alone.
package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const never = time.Duration(1 << 62)

// world is single-threaded: everything that happens is an event in its queue.
type world struct {
	setup
	now    time.Duration
	rand   *rand.Rand
	queue  eventQueue
	serial int

	api      *api
	nodes    []*node
	vips     []*vip
	replicas []*replica

	// changes counts what the schedule has done to the cluster, which is what moves are held against.
	changes int
	// unattended has the spans in which no balancer was at work.
	unattended []span
	// violations has the first breach of each invariant.
	violations []string
	trace      []string
}

type event struct {
	at     time.Duration
	serial int
	do     func()
}

type eventQueue []event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(event)) }

func (q eventQueue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}

func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (w *world) after(delay time.Duration, do func()) {
	w.serial++
	heap.Push(&w.queue, event{at: w.now + delay, serial: w.serial, do: do})
}

func (w *world) runFor(span time.Duration) {
	end := w.now + span
	for len(w.queue) > 0 && w.queue[0].at <= end {
		next := heap.Pop(&w.queue).(event)
		w.now = next.at
		next.do()
	}
	w.now = end
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)+1))
}

// latency is that of one request or watch event on a healthy cluster.
func (w *world) latency() time.Duration {
	return between(w.rand, time.Millisecond, 20*time.Millisecond)
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%8.3f  ", w.now.Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) violate(invariant, format string, args ...any) {
	violation := invariant + ": " + fmt.Sprintf(format, args...)
	w.logf("VIOLATION %s", violation)
	if !slices.ContainsFunc(w.violations, func(known string) bool { return strings.HasPrefix(known, invariant) }) {
		w.violations = append(w.violations, violation)
	}
}

// nodeClock is a node's own, possibly wrong, clock.
type nodeClock struct {
	world *world
	skew  time.Duration
}

func (c nodeClock) Now() time.Time                  { return epoch.Add(c.world.now + c.skew) }
func (c nodeClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
