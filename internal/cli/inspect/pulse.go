package inspect

import (
	"fmt"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// leaderSilence is longer than a standby takes to replace the active balancer.
const leaderSilence = 6 * time.Second

// pulse says whether a Lease's holder renews it.
type pulse int

const (
	stopped pulse = iota
	beating
	unsure
)

// pulseOf trusts a renewal time that is recent on our clock. Otherwise it goes by what it has seen for itself.
func pulseOf(lease *snapshot.Lease, silence time.Duration, now time.Time) pulse {
	switch {
	case lease == nil || lease.Phase != snapshot.Held || now.Sub(lease.Since) >= silence:
		return stopped
	case lease.Witnessed || lease.Object.Spec.RenewTime != nil && now.Sub(lease.Object.Spec.RenewTime.Time).Abs() < silence:
		return beating
	}
	return unsure
}

func pulseOfVIP(view snapshot.View, now time.Time) pulse {
	if view.Lease == nil {
		return stopped
	}
	return pulseOf(view.Lease, view.Topology.Timings(view.Lease.Node(view.Topology), view.Lease.Seen).PickupWindow(), now)
}

// Holder returns the node that has a VIP, or "". During a handover that is the node that is giving it up.
func Holder(view snapshot.View, now time.Time) string {
	switch {
	case pulseOfVIP(view, now) != stopped:
		return view.Lease.Node(view.Topology)
	case isMoving(view) && view.Lease.Record.Move.Kind == record.Handover:
		return view.Lease.Record.Move.From
	case view.Topology.Fleet.ElectionOff() && len(ServicesOf(view)) > 0:
		return view.Topology.NodeOf(ServicesOf(view)[0].VIPHost())
	}
	return ""
}

func isMoving(view snapshot.View) bool {
	return view.Lease != nil && (view.Lease.Phase == snapshot.Placeholder || view.Lease.Phase == snapshot.Assigned)
}

// BalancerProblem says why no VIP will be moved, or returns "". A balancer that skips the election is taken on trust.
func (l *Live) BalancerProblem() string {
	settings := l.Topology().State.Settings
	switch {
	case pulseOf(l.LeaderLease(), leaderSilence, time.Now()) == stopped && !settings.Unelected:
		return fmt.Sprintf("no balancer is running in namespace %s", l.StateKey().Namespace)
	case settings.DryRun:
		return "the balancer runs with --dry-run"
	}
	return ""
}
