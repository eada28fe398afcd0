package balancer

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// reportTime is how long the agents get to say that they have an address. The stored time is rounded down.
	reportTime = 3 * time.Second
	strayPoll  = time.Minute
	// releasePoll is how soon to see that the Lease of a Service that has opted out has changed hands.
	releasePoll = 200 * time.Millisecond
)

// ReconcileAssignment brings the VIPAssignment of this name up to date, and returns when to call it again, or zero.
// It is apart from ReconcileLease, so that no failover waits for it.
func (b *Balancer) ReconcileAssignment(ctx context.Context, name string) (lookAgain time.Time, err error) {
	now, withdraws := b.Clock.Now(), false
	// The agents would go on answering for one that cannot be deleted.
	defer func() { b.noteAssignmentWrite(snapshot.Key{Name: name}, name, err != nil && withdraws) }()
	switch {
	case !b.leading() || b.options.DryRun:
		return time.Time{}, nil
	case !b.speaksForCluster():
		return now.Add(republishPause), nil
	}
	stored, wanted := b.Snapshot.Assignment(name), (*v1alpha1.VIPAssignment)(nil)
	view, planned := b.Snapshot.ViewOfAssignment(name)
	if !planned {
		return now.Add(planPoll), nil
	}
	if view.Group != nil {
		location, facts := b.locate(view), b.facts(view)
		if location.Unsure {
			return now.Add(time.Second), nil
		}
		stored, wanted = view.Assignment,
			assignment.Build(view, location, "The VIP "+notice.Sentence(move.Next(facts).Reason), now)
		switch {
		case location.ReadyAt.After(now):
			lookAgain = location.ReadyAt
		case len(wanted.Spec.Draining) > 0:
			lookAgain = wanted.Spec.Draining[len(wanted.Spec.Draining)-1].Since.Add(assignment.DrainLimit)
		case location.MovingTo != "":
			lookAgain = location.ExpiresAt
		}
	}
	withdraws = view.Group == nil && stored != nil
	if address, owner := b.Snapshot.Restricted(name); owner != nil {
		wanted = assignment.Restrict(stored, address, owner, b.Snapshot.Topology())
	} else if address, owner := b.Snapshot.Contested(name); owner != nil {
		wanted = assignment.Reserve(stored, address, owner)
	} else if withdraws {
		wanted, lookAgain = b.withdraw(stored, now)
	}
	wanted = withoutFaults(wanted)
	wasDeleted := stored != nil && stored.ResourceVersion == ""
	if equality.Semantic.DeepEqual(stored, wanted) && !wasDeleted {
		return lookAgain, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// The write that came first is announced in its turn.
	if err := b.writeAssignment(ctx, stored, wanted); err != nil && !isOvertaken(err) {
		return time.Time{}, fmt.Errorf("writing VIPAssignment %s: %w", name, err)
	}
	return lookAgain, nil
}

// withoutFaults makes an assignment that was read with faults differ from the stored one, so that it is written anew.
func withoutFaults(a *v1alpha1.VIPAssignment) *v1alpha1.VIPAssignment {
	if a == nil || len(a.Faults) == 0 {
		return a
	}
	repaired := a.DeepCopy()
	repaired.Faults = nil
	return repaired
}

// wakeRestricted has the fences of Services that are left alone follow their hard rules.
func (b *Balancer) wakeRestricted(view snapshot.View) {
	for _, left := range view.LeftAlone {
		if len(left.Service.Policy.Rules) > 0 {
			for _, name := range left.Service.PossibleAssignmentNames() {
				b.WakeAssignment(name)
			}
		}
	}
}

// withdraw keeps a VIPAssignment that no Service calls for while its fences are needed. It then ends it, since the
// agents would go on with one that just vanished, and last returns nil.
//
// The fences are needed while a displaced kube-vip has the address, or one has that of a Service that has lost it.
// The latter is for good if the Service changes its type.
func (b *Balancer) withdraw(stored *v1alpha1.VIPAssignment, now time.Time) (*v1alpha1.VIPAssignment, time.Time) {
	abandoned, leftOn := b.Snapshot.IsAbandoned(stored)
	ready := meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case !stored.IsNamedAfterItsAddress(), stored.ResourceVersion == "":
		return nil, time.Time{}
	case now.Before(b.Snapshot.FormerLetsGo(stored)):
		return stored, now.Add(releasePoll)
	case stored.Spec.AnnouncedBy != v1alpha1.Agent:
		return nil, time.Time{}
	case !abandoned || ready == nil:
		return assignment.End(stored), time.Time{}
	case stored.Spec.Holder != "":
		return assignment.Vacate(stored, now), time.Time{}
	case len(leftOn) > 0:
		return stored, now.Add(strayPoll) // the loss of an agent changes no report
	case now.Sub(ready.LastTransitionTime.Time).Abs() < reportTime:
		return stored, ready.LastTransitionTime.Add(reportTime)
	}
	return assignment.End(stored), time.Time{}
}
