// Package simulation runs the real balancer, gate and agents' decisions on a fake clock, against a model of kube-vip
// and the network. One seed gives one schedule of faults, which is played with the product and with kube-vip alone.
package simulation

import (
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
	// faultsFrom is the moment from which the times of the schedule count.
	faultsFrom time.Duration
	setup
	now    time.Duration
	rand   *rand.Rand
	queue  eventQueue
	serial int

	api      *api
	nodes    []*node
	vips     []*vip
	replicas []*replica

	// waiting is called when the next fault begins or ends.
	waiting []func()
	// lossy counts the faults under which a fifth of all announcements, questions and answers are lost.
	lossy int

	// changes counts what the schedule has done to the cluster, which is what moves are held against.
	changes int
	// unattended has the spans in which no balancer was at work.
	unattended []span
	attended   bool
	// violations has the first breach of each invariant.
	violations []string
	tracing    bool
	trace      []string
}

type event struct {
	at     time.Duration
	serial int
	do     func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// eventQueue is a binary heap. container/heap would allocate for each event.
type eventQueue []event

func (q *eventQueue) push(e event) {
	*q = append(*q, e)
	heap, i := *q, len(*q)-1
	for ; i > 0 && e.before(&heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = e
}

func (q *eventQueue) pop() event {
	heap, size := *q, len(*q)-1
	first, last, i := heap[0], heap[size], 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && heap[child+1].before(&heap[child]) {
			child++
		}
		if last.before(&heap[child]) {
			break
		}
		heap[i] = heap[child]
	}
	heap[i], *q = last, heap[:size]
	return first
}

func (w *world) after(delay time.Duration, do func()) {
	w.serial++
	w.queue.push(event{at: w.now + delay, serial: w.serial, do: do})
}

// atNextFault stands in for polling: only the beginning or the end of a fault changes what a request meets.
func (w *world) atNextFault(do func()) { w.waiting = append(w.waiting, do) }

func (w *world) runFor(span time.Duration) {
	end := w.now + span
	for len(w.queue) > 0 && w.queue[0].at <= end {
		next := w.queue.pop()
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
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%8.3f  ", w.now.Seconds())+fmt.Sprintf(format, args...))
	}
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
