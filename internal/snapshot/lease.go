package snapshot

import (
	"cmp"
	"maps"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// Phase says who wrote a Lease's holder, and what it stands for.
type Phase int

// The phases of a Lease.
const (
	// Released has no holder.
	Released Phase = iota
	// Held was last written by its holder.
	Held
	// Placeholder is the first half of a handover.
	Placeholder
	// Assigned names a node that the balancer wrote, and that has yet to pick the Lease up.
	Assigned
)

// Lease is an immutable reading of a Lease and of its past. All times are on our own clock.
type Lease struct {
	Object *coordinationv1.Lease
	Record record.Record
	Phase  Phase
	// Since is when the holder or the renewal time last changed, or else when the Lease was first listed.
	Since time.Time
	// Witnessed is set if Since is the time of a change.
	Witnessed bool
	// HeldSince is when the present holder took over, or was first seen.
	HeldSince time.Time
	// Succeeded is set if it was seen to take over.
	Succeeded bool
	// LastHolder is the identity that last held the Lease by its own write.
	LastHolder string
	// ExpiredUnder is the identity that the present holder took the Lease from when it had run out.
	ExpiredUnder string
	// Seen has the duration and the retry period that kube-vip's own writes have shown.
	Seen kubevip.Timings

	lastInterval time.Duration
	// benchEnds is when each bench of the record ends on our clock, which may not be the one that wrote it.
	benchEnds map[string]time.Time
}

// ReadLease reads a Lease whose past is unknown.
func ReadLease(object *coordinationv1.Lease, now time.Time) *Lease {
	return (*Lease)(nil).next(object, now)
}

// Holder returns the holder's identity, or "".
func (l *Lease) Holder() string { return ptr.Deref(l.Object.Spec.HolderIdentity, "") }

// Adopted reports whether the balancer has left its record on the Lease.
func (l *Lease) Adopted() bool { return l.Object.Annotations[record.Key] != "" }

// Open reports whether the balancer has blanked the holder to let any node claim the Lease.
func (l *Lease) Open() bool { return l.Phase == Released && l.Record.Wrote(l.Object) }

// Node returns the node that holds the Lease or is about to, or "" if there is none or the holder is no node.
func (l *Lease) Node(topology *Topology) string {
	switch l.Phase {
	case Placeholder:
		target, _ := record.PlaceholderTarget(l.Holder())
		return target
	case Assigned:
		return l.Record.Move.To
	case Held:
		if node := topology.NodeOf(l.Holder()); node != "" {
			return node
		}
		// The Node has been deleted.
		if node := l.Record.Settled.Node; strings.EqualFold(l.Holder(), node) || strings.EqualFold(l.Holder(), shortName(node)) {
			return node
		}
	case Released:
	}
	return ""
}

func (l *Lease) next(object *coordinationv1.Lease, now time.Time) *Lease {
	next := &Lease{Since: now}
	if l != nil && l.Object.UID == object.UID {
		*next = *l
	} else {
		l = nil
	}
	next.Object = object
	if l == nil || l.Object.Annotations[record.Key] != object.Annotations[record.Key] {
		next.Record = record.Read(object)
		next.benchEnds = benchEnds(l, next.Record, now)
	}
	next.Phase = next.readPhase()
	changed := l != nil && (l.Holder() != next.Holder() || !l.Object.Spec.RenewTime.Equal(object.Spec.RenewTime))
	if changed {
		next.Since, next.Witnessed = now, true
	}
	if next.Phase != Held {
		next.Seen.Duration = cmp.Or(next.Seen.Duration, time.Duration(next.Record.DurationSeconds)*time.Second)
		return next
	}

	next.LastHolder = next.Holder()
	next.Seen.Duration = time.Duration(ptr.Deref(object.Spec.LeaseDurationSeconds, 0)) * time.Second
	switch {
	case l == nil || l.Phase != Held || l.Holder() != next.Holder():
		next.HeldSince, next.Succeeded, next.ExpiredUnder, next.lastInterval = now, l != nil, "", 0
		if l != nil && l.Phase == Held && max(now.Sub(l.Since), renewalInterval(l, next)) >= l.Seen.Duration-time.Second {
			next.ExpiredUnder = l.Holder()
		}
	case changed:
		// kube-vip's retry period is whole seconds. One odd interval is a hiccup; two alike are the setting.
		next.lastInterval = renewalInterval(l, next).Round(time.Second)
		if next.lastInterval > 0 && next.lastInterval == l.lastInterval {
			next.Seen.RetryPeriod = next.lastInterval
		}
	}
	return next
}

func benchEnds(before *Lease, current record.Record, now time.Time) map[string]time.Time {
	if len(current.Bench) == 0 {
		return nil
	}
	ends := map[string]time.Time{}
	for node, bench := range current.Bench {
		switch {
		case before != nil && before.Record.Bench[node] == bench:
			ends[node] = before.benchEnds[node]
		case !bench.Until.IsZero():
			ends[node] = earlier(bench.Until.Time, now.Add(bench.BackOff()))
		}
	}
	return ends
}

func (l *Lease) readPhase() Phase {
	switch _, isPlaceholder := record.PlaceholderTarget(l.Holder()); {
	case l.Holder() == "":
		return Released
	case isPlaceholder:
		return Placeholder
	case l.Record.Wrote(l.Object):
		return Assigned
	}
	return Held
}

func renewalInterval(before, after *Lease) time.Duration {
	if before.Object.Spec.RenewTime == nil || after.Object.Spec.RenewTime == nil {
		return 0
	}
	return after.Object.Spec.RenewTime.Sub(before.Object.Spec.RenewTime.Time)
}

// Lease returns the latest reading of a Lease, or nil.
func (c *Cluster) Lease(key Key) *Lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leases[key]
}

// AwaitRenewal has the next change after seen announced, even if that is a plain renewal.
func (c *Cluster) AwaitRenewal(key Key, seen *Lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leases[key] != seen {
		c.changed(key)
		return
	}
	c.awaitedRenewal.Insert(key)
}

func (c *Cluster) updateLease(key Key, object *coordinationv1.Lease, exists bool) {
	known := c.leases[key]
	var current *Lease
	if delete(c.leases, key); exists {
		current = known.next(object, c.clock.Now())
		c.leases[key] = current
	}
	if key == c.stateKey {
		c.readState()
		c.changed(key)
		return
	}
	if known != nil && current != nil {
		if current.Phase == Held && current.Witnessed && !known.Object.Spec.RenewTime.Equal(object.Spec.RenewTime) {
			c.noteLife(key, current)
		}
		if isPlainRenewal(known, current) && !c.awaitedRenewal.Has(key) {
			return
		}
	}
	c.awaitedRenewal.Delete(key)
	for service := range c.byLease[key] {
		if plan := c.planOfService[service]; plan != nil && !c.survives(plan, key, known, current) {
			c.discard(plan)
		}
	}
	if len(c.byLease[key]) > 0 || known != nil && known.Adopted() || current != nil && current.Adopted() {
		c.changed(key)
	}
}

func isPlainRenewal(known, current *Lease) bool {
	return known.Object.UID == current.Object.UID && known.Phase == Held && current.Phase == Held &&
		known.Holder() == current.Holder() && known.Seen == current.Seen &&
		maps.Equal(known.Object.Annotations, current.Object.Annotations) && maps.Equal(known.Object.Labels, current.Object.Labels)
}

// survives reports whether a change to a Lease leaves a plan as good as it was. Keeping a plan while it is
// carried out is what keeps the moves of one spread group consistent with each other.
func (c *Cluster) survives(p *plan, key Key, known, current *Lease) bool {
	group := p.groups[key]
	if group == nil {
		return true
	}
	if current == nil || known == nil && len(current.Record.Bench) > 0 || known != nil && !maps.Equal(known.Record.Bench, current.Record.Bench) {
		return false
	}
	at := c.standsOn(current)
	return at == group.Decision.Target || known != nil && at == c.standsOn(known)
}

// standsOn returns the node that a Lease counts towards: its holder, or the one that released it.
func (c *Cluster) standsOn(lease *Lease) string {
	if lease.Phase == Released {
		return c.currentTopology().NodeOf(lease.LastHolder)
	}
	return lease.Node(c.currentTopology())
}
