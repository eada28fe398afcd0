//go:build linux

package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const (
	// failbackDelay is the product's default.
	failbackDelay = 10 * time.Second
	// restTime is a whole ARP tick, at which a node that still thinks it holds a VIP would show itself.
	restTime = standin.DefaultARPRate
)

// An ending says when a scenario is over.
type ending struct {
	// right is where the priority puts the VIPs. It is empty if the product is not there to do that.
	right string
	// unsteered is where kube-vip alone may leave them.
	unsteered []string
	// watch is the least time to observe, for a scenario that is about something not happening.
	watch time.Duration
}

// startMeasuring opens the window. Call it just before the fault.
func (t *trial) startMeasuring() {
	t.window, t.samples, t.account = span{from: time.Now()}, samples{}, ""
	t.setDue(t.window.from)
}

// setDue says from when on the VIPs should move or settle.
func (t *trial) setDue(at time.Time) {
	for _, s := range t.services {
		s.due = at
	}
}

// elapsed is how long the window has been open.
func (t *trial) elapsed() time.Duration {
	return time.Since(t.window.from)
}

// sleepUntil waits until the window has been open for a time.
func (t *trial) sleepUntil(ctx context.Context, open time.Duration) error {
	return bed.Sleep(ctx, time.Until(t.window.from.Add(open)))
}

// finishMeasuring waits for the ending and takes the samples. VIPs that do not get there are a result, not an error.
func (t *trial) finishMeasuring(ctx context.Context, end ending) error {
	if err := t.sleepUntil(ctx, end.watch); err != nil {
		return err
	}
	nodes := end.unsteered
	if t.steered() && end.right != "" {
		nodes = []string{end.right}
	}
	_ = bed.Until(ctx, t.settleTimeout(), func() error {
		return bed.Throughout(ctx, restTime, func() error { return t.checkServedBy(nodes) })
	})
	t.closeWindow(end.right)
	return ctx.Err()
}

// closeWindow takes the samples now.
func (t *trial) closeWindow(right string) {
	t.window.to = time.Now()
	t.eachHistory(func(s *service, _ netip.Addr, h *history) { t.samples.add(h, s, t.window, right) })
}

func (t *trial) eachHistory(use func(*service, netip.Addr, *history)) {
	for _, s := range t.services {
		for _, vip := range s.vips {
			t.recorder.with(vip, func(h *history) { use(s, vip, h) })
		}
	}
}

// failbackTime is how long after a node recovers the product would have moved a VIP to it.
func (t *trial) failbackTime() time.Duration {
	if t.hasAgents() {
		return failbackDelay + slack
	}
	return failbackDelay + t.handoverTime()
}

// handoverTime is how long a Lease takes to go from one live kube-vip to another.
func (t *trial) handoverTime() time.Duration {
	return t.opts.timings.RenewDeadline + t.opts.timings.RetryPeriod + t.opts.timings.LongestLook()
}

// settleTimeout allows for an expiry, a pickup that fails, and then a failback.
func (t *trial) settleTimeout() time.Duration {
	return t.opts.timings.LeaseDuration + 2*(failbackDelay+t.handoverTime())
}

func (t *trial) awaitServedBy(ctx context.Context, nodes ...string) error {
	return bed.Until(ctx, t.settleTimeout(), func() error { return t.checkServedBy(nodes) })
}

func (t *trial) checkServedBy(nodes []string) error {
	for _, s := range t.services {
		for _, vip := range s.vips {
			if !slices.Contains(nodes, t.recorder.servedBy(vip)) {
				return fmt.Errorf("%s is not served by just one of %v: %s is on %v",
					s.name, nodes, vip, t.recorder.holders(vip))
			}
		}
	}
	return nil
}

// timeline tells what happened to each VIP in the window, with clock times to set beside the logs.
func (t *trial) timeline() string {
	window := span{t.window.from, time.Now()}
	var text strings.Builder
	t.eachHistory(func(s *service, vip netip.Addr, h *history) {
		fmt.Fprintf(&text, "%s/%s %s\n%s", t.namespace, s.name, vip, h.timeline(window))
	})
	return text.String()
}

func (h *history) timeline(window span) string {
	var lines []string
	note := func(at time.Time, format string, args ...any) {
		clock, offset := at.Format(clockFormat), at.Sub(window.from).Seconds()
		lines = append(lines, fmt.Sprintf("  %s %+7.2f s  %s\n", clock, offset, fmt.Sprintf(format, args...)))
	}
	for _, c := range h.changes {
		note(c.at, "held by %v", c.holders)
	}
	for _, o := range h.outages(window) {
		note(o.from, "client gets no answer for %.2f s", o.length().Seconds())
	}
	for _, q := range h.switches(window) {
		note(q.answered, "client switches to %s", q.node)
	}
	for _, b := range h.breaksIn(window) {
		note(b.at, "connection breaks: %v", b.cause)
	}
	const clockWidth = len("  15:04:05.000")
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(a[:clockWidth], b[:clockWidth]) })
	return strings.Join(lines, "")
}
