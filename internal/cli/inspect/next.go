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

// LeadOf returns the View that speaks for a VIP: another than the one given, if the agents announce a shared address.
func LeadOf(cluster *snapshot.Snapshot, view snapshot.View) snapshot.View {
	if view.ByAgent && !view.Leads() {
		if lead, _ := cluster.ViewOfAssignment(view.Assignment.Name); lead.Group != nil {
			return lead
		}
	}
	return view
}

// outlook tells the balancer's next steps at one moment.
type outlook struct {
	cluster *snapshot.Snapshot
	// problem is empty if a balancer is at work.
	problem string
	// split has the step of a Lease for each shared address that is on two nodes. Not every Lease shows that.
	split map[string]move.Step
}

func (l *Live) outlook(cluster *snapshot.Snapshot) outlook {
	o := outlook{cluster: cluster, problem: l.BalancerProblem(), split: map[string]move.Step{}}
	for _, view := range cluster.Views() {
		if view.Group == nil || !view.Group.Shared() || view.ByAgent {
			continue
		}
		step := o.step(view)
		for _, address := range view.Services[0].Addresses {
			if _, known := o.split[address]; step.State == move.TwoNodes && (!known || view.Leads()) {
				o.split[address] = step
			}
		}
	}
	return o
}

func (o outlook) step(view snapshot.View) move.Step {
	step := move.Next(move.Facts{View: view, Now: time.Now(), ReadOnly: true, Inactive: o.problem})
	if step.State == move.Returning {
		step.Reason += fmt.Sprintf(" in %.0f s", math.Ceil(time.Until(step.Failback.At.Time).Seconds()))
	}
	return step
}

// leftToKubeVip says why a Service that is not placed is not.
func leftToKubeVip(view snapshot.View, service *snapshot.Service) move.Step {
	for _, left := range view.LeftAlone {
		if left.Service == service {
			return move.Step{State: move.LeftAlone, Reason: "is left to kube-vip: " + left.Detail}
		}
	}
	return move.Step{State: move.Unmanaged, Reason: "is left to kube-vip: the Service has no " + placement.PriorityKey +
		", and no VIPPolicy matches it"}
}

// next returns the next step for a Service's VIP.
func (o outlook) next(view snapshot.View, service *snapshot.Service) move.Step {
	if !slices.Contains(view.Services, service) {
		return leftToKubeVip(view, service)
	}
	step := o.step(view)
	if lead := LeadOf(o.cluster, view); lead.Key != view.Key {
		leads := o.step(lead)
		step.State, step.Reason = leads.State, leads.Reason
	}
	for _, address := range service.Addresses {
		if split, found := o.split[address]; found && step.State != move.TwoNodes {
			step.State, step.Reason = split.State, split.Reason
		}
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
