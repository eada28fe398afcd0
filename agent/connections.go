package agent

import (
	"maps"
	"net/netip"
	"time"
)

const (
	// firstCount lets in the connections of clients that have not yet followed the move.
	firstCount = 2 * time.Second
	recount    = 5 * time.Second
)

// connections schedules the counting of draining VIPs' connections, one count at a time, and keeps the results.
type connections struct {
	vips map[netip.Addr]*counted
	// counting are those in the count that is under way.
	counting map[netip.Addr]*counted
}

type counted struct {
	since, due       time.Time
	known, connected bool
}

// follow takes in the VIPs to count. One that comes back starts afresh.
func (c *connections) follow(now time.Time, vips []netip.Addr) {
	before := c.vips
	c.vips = make(map[netip.Addr]*counted, len(vips))
	for _, ip := range vips {
		c.vips[ip] = before[ip]
		if before[ip] == nil {
			c.vips[ip] = &counted{since: now, due: now.Add(firstCount)}
		}
	}
}

// due returns when to begin the next count, or zero.
func (c *connections) due() (first time.Time) {
	if c.counting != nil {
		return time.Time{}
	}
	for _, vip := range c.vips {
		first = earliest(first, vip.due)
	}
	return first
}

// begin returns the VIPs to count now, if any. One count costs the same for all of them.
func (c *connections) begin(now time.Time) (vips []netip.Addr) {
	if due := c.due(); due.IsZero() || now.Before(due) {
		return nil
	}
	c.counting = maps.Clone(c.vips)
	maps.DeleteFunc(c.counting, func(_ netip.Addr, vip *counted) bool { return now.Sub(vip.since) < firstCount })
	for ip, vip := range c.counting {
		vips, vip.due = append(vips, ip), now.Add(recount)
	}
	return vips
}

// finish takes in the result of a count.
func (c *connections) finish(connected map[netip.Addr]bool, err error) {
	for ip, vip := range c.counting {
		vip.known, vip.connected = err == nil, connected[ip]
	}
	c.counting = nil
}

func (c *connections) results() map[netip.Addr]bool {
	connected := map[netip.Addr]bool{}
	for ip, vip := range c.vips {
		if vip.known {
			connected[ip] = vip.connected
		}
	}
	return connected
}

// earliest takes the zero time as never.
func earliest(times ...time.Time) (first time.Time) {
	for _, at := range times {
		if first.IsZero() || !at.IsZero() && at.Before(first) {
			first = at
		}
	}
	return first
}
