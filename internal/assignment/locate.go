// Package assignment says where a VIP is. Everything that needs to know calls Locate.
package assignment

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Election is the kind of a move that kube-vip made by itself.
const Election record.Kind = "Election"

// Reasons for having no holder that are not the balancer's.
const (
	LeaseReleased placement.Reason = "LeaseReleased"
	NoLease       placement.Reason = "NoLease"
)

// Location is where a VIP is.
type Location struct {
	// Holder is the node that has the VIP, or "". During a handover it is the node that is giving it up.
	Holder string
	// ByAgent is set if the holder's agent announces the VIP.
	ByAgent bool
	// ByLease is set if a kube-vip has the VIP through the Service's Lease, even one whose name is no node's.
	ByLease bool
	// Unsure is set until a Lease that looked stale at first sight is renewed or has had the time to be.
	// Its holder's clock may be wrong.
	Unsure bool
	// Expired is set if the Lease has run out.
	Expired  bool
	MovingTo string
	// Former is the node that had the VIP before, if that is known.
	Former string
	// Ready is set once clients have had time to follow the VIP to its holder.
	Ready bool
	// Since is when the holder took the Lease, on the clock of whoever wrote that.
	Since time.Time
	// Kind and Reason say how the VIP came to the holder, or to have none. From is set if the balancer moved it.
	Kind   record.Kind
	Reason placement.Reason
	From   string
	// Recovered is set if that was a failback.
	Recovered bool
	// ReadyAt and ExpiresAt are when the answer changes if nothing else does. Either may be zero.
	ReadyAt, ExpiresAt time.Time
}

// Locate reads a View's VIPAssignment, and unless agents announce it, brings it up to date with kube-vip's Lease.
// So the answer holds while no balancer runs, and for a VIP that has no assignment.
// The Lease's silence counts from listeningSince at the earliest.
func Locate(view snapshot.View, now, listeningSince time.Time) Location {
	var stored Location
	if a := view.Assignment; a != nil {
		stored = Location{
			Holder: a.Spec.Holder, Former: a.Spec.FormerHolder,
			Ready: meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionReady),
		}
	}
	if view.ByAgent {
		return byAgent(view, stored)
	}
	l, lease := byLease(view, now, listeningSince), view.Lease
	// A Lease outlives the election that it was for.
	if view.Topology.Fleet.Only(kubevip.Global) {
		l = Location{Reason: NoLease}
	}
	if !l.ByLease {
		if leader := withoutElection(view, now, listeningSince); leader.Holder != "" {
			l, lease = leader, view.Leader
		}
	}
	if view.IsFencedByRule(l.Holder) {
		l = Location{MovingTo: l.MovingTo, Reason: placement.NotAllowed}
	}
	l.Former = cmp.Or(l.From, stored.Former)
	if stored.Holder != l.Holder {
		l.Former = cmp.Or(stored.Holder, l.Former)
	}
	sawTakeover := lease != nil && lease.SawTakeover
	if l.Holder == "" || l.MovingTo != "" || stored.Ready && stored.Holder == l.Holder && !sawTakeover {
		l.ReadyAt = time.Time{}
	}
	l.Ready = l.Holder != "" && l.MovingTo == "" && !now.Before(l.ReadyAt)
	return l
}

func byLease(view snapshot.View, now, listeningSince time.Time) Location {
	lease := view.Lease
	if lease == nil {
		return Location{Reason: NoLease}
	}
	move, node := lease.Record.Move, lease.Node(view.Topology)
	l := Location{Kind: move.Kind, Reason: move.Reason, From: move.From, Recovered: move.Recovered}
	timings := view.Timings(node)
	renewed, patience := lease.Object.Spec.RenewTime, timings.Duration
	unsure := !lease.SawChange && (renewed == nil || lease.Since.Sub(renewed.Time).Abs() >= timings.Duration)
	if unsure {
		patience = timings.PickupWindow()
	}
	expiresAt := latest(lease.Since, listeningSince).Add(patience)
	knownExpired := view.Assignment != nil && renewed != nil && renewed.Equal(view.Assignment.Status.ExpiredRenewTime)
	switch {
	case lease.Open():
		return l
	case lease.Phase == snapshot.Released:
		return Location{Reason: LeaseReleased}
	case knownExpired || !now.Before(expiresAt):
		return Location{Expired: true, Reason: placement.LeaseExpired}
	case lease.Phase == snapshot.Held:
		l = held(view, node, l)
	// Until the target picks the Lease up, the address stays with the kube-vip that was displaced, if that works.
	case move.Kind == record.Handover:
		l = Location{Holder: move.From, MovingTo: move.To}
	case move.Kind == record.HandBack:
		l = Location{Holder: move.To, MovingTo: move.To}
	default:
		l.MovingTo = move.To
	}
	l.ByLease, l.Unsure, l.ExpiresAt = lease.Phase == snapshot.Held || l.Holder != "", unsure, expiresAt
	return l
}

func held(view snapshot.View, holder string, moved Location) Location {
	lease, move := view.Lease, view.Lease.Record.Move
	l := Location{Kind: Election}
	if acquired := lease.Object.Spec.AcquireTime; acquired != nil {
		l.Since = acquired.Time
	}
	switch {
	// The record outlives its move, so it explains only a holder that took over when it was written.
	case move.To == holder && l.Since.Sub(move.Stamp.Time).Abs() < view.Timings(holder).Duration:
		l.Kind, l.Reason, l.From, l.Recovered = moved.Kind, moved.Reason, moved.From, moved.Recovered
	case lease.ExpiredUnder != "":
		l.Reason = placement.LeaseExpired
	}
	// Whoever takes the Lease in a handover, the displaced kube-vip goes on for a while.
	displaces := l.Kind == record.Handover || move.Kind == record.Handover && move.From != holder &&
		l.Since.Sub(move.Started.Time).Abs() < view.Timings(move.From).ReleaseDelay()
	l.Holder, l.ReadyAt = holder, announcedAt(view, holder, displaces)
	if displaces {
		l.From = move.From
	}
	return l
}

// announcedAt is one ARP tick after the holder has the address to itself. Until the old one lets go, its own
// announcements can draw clients back.
func announcedAt(view snapshot.View, holder string, displaces bool) time.Time {
	lease, move := view.Lease, view.Lease.Record.Move
	tick, releaseDelay := view.Topology.Fleet.On(holder).ARPTick(), view.Timings(move.From).ReleaseDelay()
	switch {
	// It took over before we looked, so all we have is the balancer's clock.
	case !lease.SawTakeover && lease.HeldSince.Sub(move.Started.Time) > 2*(releaseDelay+tick):
		return time.Time{}
	case !displaces:
		return lease.HeldSince.Add(tick)
	}
	displaced := lease.DisplacedAt
	if displaced.IsZero() {
		displaced = slices.MinFunc([]time.Time{move.Started.Time, lease.HeldSince}, time.Time.Compare)
	}
	return latest(lease.HeldSince, displaced.Add(releaseDelay)).Add(tick)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// withoutElection is where kube-vip has a VIP that it holds no election for: on its leader, else where it says.
func withoutElection(view snapshot.View, now, listeningSince time.Time) Location {
	services := view.All()
	if len(services) == 0 {
		return Location{}
	}
	// Any tenant's Service can name this Lease.
	home := slices.IndexFunc(services, func(s *snapshot.Service) bool { return s.Namespace == view.Key.Namespace })
	service, fleet := services[max(home, 0)], view.Topology.Fleet
	switch leader, host := view.Leader, view.Topology.NodeOf(service.VIPHost()); {
	// Without a status kube-vip has not taken it up, and vipHost is only the webhook's default.
	case len(service.Status.LoadBalancer.Ingress) == 0:
	case leader != nil:
		node := leader.Node(view.Topology)
		l := Location{Holder: node, Kind: Election}
		if leader.SawTakeover {
			l.ReadyAt = leader.HeldSince.Add(fleet.On(node).ARPTick())
		}
		if fleet.On(node).Election == kubevip.Global &&
			now.Before(latest(leader.Since, listeningSince).Add(view.Timings(node).Duration)) {
			return l
		}
	case fleet.AbsentFrom(host):
	case fleet.On(host).Election == kubevip.Global, fleet.On(host).Election == "" && view.Lease == nil:
		return Location{Holder: host, Kind: Election}
	}
	return Location{}
}
