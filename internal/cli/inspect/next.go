package inspect

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// leaderSilence is longer than a standby takes to replace the active balancer.
const leaderSilence = 6 * time.Second

// Locate says where a VIP is now.
func Locate(view snapshot.View) assignment.Location {
	return assignment.Locate(view, time.Now(), time.Time{})
}

// next returns the balancer's next step for a Service's VIP. balancerProblem is empty if a balancer is at work.
func next(view snapshot.View, service *snapshot.Service, balancerProblem string) move.Step {
	for _, left := range view.LeftAlone {
		if left.Service == service {
			return move.Step{State: move.LeftAlone, Reason: "is left to kube-vip: " + left.Detail}
		}
	}
	if !slices.Contains(view.Services, service) {
		return move.Step{State: move.Unmanaged, Reason: "is left to kube-vip: the Service has no " + placement.PriorityKey}
	}
	step := move.Next(move.Facts{View: view, Now: time.Now(), ReadOnly: true, Inactive: balancerProblem})
	if step.State == move.Returning {
		step.Reason += fmt.Sprintf(" in %.0f s", math.Ceil(time.Until(step.Failback.At.Time).Seconds()))
	}
	return step
}

// leaderState trusts a renewal time that is recent on our clock. Otherwise it goes by what it has seen for itself.
func (l *Live) leaderState() (gone, sure bool) {
	lease := l.LeaderLease()
	if lease == nil || lease.Phase != snapshot.Held || time.Since(lease.Since) >= leaderSilence {
		return true, true
	}
	renewed := lease.Object.Spec.RenewTime
	return false, lease.SawChange || renewed != nil && time.Since(renewed.Time).Abs() < leaderSilence
}

// BalancerProblem says why no VIP will be moved, or returns "". A balancer that skips the election is taken on trust.
func (l *Live) BalancerProblem() string {
	settings := l.PublishedState().Settings
	switch gone, _ := l.leaderState(); {
	case gone && !settings.Unelected:
		return fmt.Sprintf("no balancer is running in namespace %s", l.StateKey().Namespace)
	case settings.DryRun:
		return "the balancer runs with --dry-run"
	}
	return ""
}
