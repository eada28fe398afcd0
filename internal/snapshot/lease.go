package snapshot

import (
	"cmp"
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
	// SawChange is set if Since is the time of a change.
	SawChange bool
	// HeldSince is when the present holder took over, or was first seen.
	HeldSince time.Time
	// SawTakeover is set if it was seen to take over.
	SawTakeover bool
	// Resumed is set if the holder's last write came after a gap, as that of a restarted kube-vip does.
	Resumed bool
	// Pause is the last time between two renewals by one holder that outlasted half of the Lease, and PauseEnd its end.
	Pause    time.Duration
	PauseEnd time.Time
	// LastHolder is the identity that last held the Lease by its own write.
	LastHolder string
	// DisplacedAt is when the holder before the present one was last seen to renew, and LeftAt when it lost the Lease.
	// Both may be zero.
	DisplacedAt, LeftAt time.Time
	// ExpiredUnder is the identity that the present holder took the Lease from when it had run out.
	ExpiredUnder string
	// Seen has the duration and the retry period that kube-vip's own writes have shown.
	Seen kubevip.Timings

	lastInterval time.Duration
	// backOffEnds is when each back-off of the record ends on our clock, which may not be the one that wrote it.
	backOffEnds map[string]time.Time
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
		node := l.Record.Settled.Node
		if strings.EqualFold(l.Holder(), node) || strings.EqualFold(l.Holder(), shortName(node)) {
			return node
		}
	case Released:
	}
	return ""
}

// BackOffEnd returns when the record's back-off of a node ends on our clock, or zero.
func (l *Lease) BackOffEnd(node string) time.Time { return l.backOffEnds[node] }

// InMove reports whether the balancer has written a holder that has yet to take over.
func (l *Lease) InMove() bool { return l.Phase == Placeholder || l.Phase == Assigned }

// countsTowards returns the node that the Lease adds to the load of: its holder, or the one that released it.
func (l *Lease) countsTowards(topology *Topology) string {
	if l.Phase == Released {
		return topology.NodeOf(l.LastHolder)
	}
	return l.Node(topology)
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
		next.backOffEnds = backOffEnds(l, next.Record, now)
	}
	next.Phase = next.readPhase()
	changed := l != nil && (l.Holder() != next.Holder() || !l.Object.Spec.RenewTime.Equal(object.Spec.RenewTime))
	if changed {
		next.Since, next.SawChange, next.Resumed = now, true, false
	}
	if changed && l.Phase == Held && l.Holder() != next.Holder() {
		next.DisplacedAt, next.LeftAt = l.Since, now
	}
	if next.Phase != Held {
		next.Seen.Duration = cmp.Or(next.Seen.Duration, time.Duration(next.Record.DurationSeconds)*time.Second)
		return next
	}

	next.LastHolder = next.Holder()
	next.Seen.Duration = time.Duration(ptr.Deref(object.Spec.LeaseDurationSeconds, 0)) * time.Second
	switch {
	case l == nil || l.Phase != Held || l.Holder() != next.Holder():
		next.HeldSince, next.SawTakeover, next.ExpiredUnder, next.lastInterval = now, l != nil, "", 0
		if l != nil && l.Phase == Held &&
			max(now.Sub(l.Since), renewalInterval(l, next)) >= l.Seen.Duration-time.Second {
			next.ExpiredUnder = l.Holder()
		}
	case changed:
		// kube-vip's retry period is whole seconds. One odd interval is a hiccup; two alike are the setting.
		next.lastInterval = renewalInterval(l, next).Round(time.Second)
		if next.lastInterval > next.Seen.Duration/2 {
			next.Pause, next.PauseEnd = renewalInterval(l, next), now
		}
		next.Resumed = l.lastInterval > 0 && next.lastInterval > l.lastInterval
		if next.lastInterval > 0 && next.lastInterval == l.lastInterval {
			next.Seen.RetryPeriod = next.lastInterval
		}
	}
	return next
}

func backOffEnds(before *Lease, current record.Record, now time.Time) map[string]time.Time {
	if len(current.BackOffs) == 0 {
		return nil
	}
	ends := map[string]time.Time{}
	for node, backOff := range current.BackOffs {
		switch {
		case before != nil && before.Record.BackOffs[node] == backOff:
			ends[node] = before.backOffEnds[node]
		case !backOff.Until.IsZero():
			ends[node] = earlier(backOff.Until.Time, now.Add(backOff.Duration()))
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

// earlier takes the zero time to mean "never".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
