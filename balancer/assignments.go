package balancer

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// ReconcileAssignment brings the VIPAssignment of this name up to date, and returns when to call it again, or zero.
// It is apart from ReconcileLease, so that no failover waits for it.
func (b *Balancer) ReconcileAssignment(ctx context.Context, name string) (lookAgain time.Time, err error) {
	now, wanted := b.Clock.Now(), (*v1alpha1.VIPAssignment)(nil)
	// The agents would go on answering for one that cannot be deleted.
	defer func() { b.noteAssignmentWrite(snapshot.Key{Name: name}, name, err != nil && wanted == nil) }()
	switch {
	case !b.leading() || b.options.DryRun:
		return time.Time{}, nil
	case !b.speaksForCluster():
		return now.Add(republishPause), nil
	}
	stored := b.Snapshot.Assignment(name)
	view, planned := b.Snapshot.ViewOfAssignment(name)
	if !planned {
		return now.Add(planPoll), nil
	}
	if view.Group != nil {
		location, facts := b.locate(view), b.facts(view)
		if location.Unsure {
			return now.Add(time.Second), nil
		}
		stored, wanted = view.Assignment, assignment.Build(view, location, "The VIP "+move.Next(facts).Reason+".", now)
		switch {
		case location.ReadyAt.After(now):
			lookAgain = location.ReadyAt
		case len(wanted.Spec.Draining) > 0:
			lookAgain = wanted.Spec.Draining[len(wanted.Spec.Draining)-1].Since.Add(assignment.DrainLimit)
		case location.MovingTo != "":
			lookAgain = location.ExpiresAt
		}
	}
	if equality.Semantic.DeepEqual(stored, wanted) {
		return lookAgain, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// The write that came first is announced in its turn.
	if err := b.API.WriteAssignment(ctx, stored, wanted); err != nil && !isOvertaken(err) {
		return time.Time{}, fmt.Errorf("writing VIPAssignment %s: %w", name, err)
	}
	return lookAgain, nil
}
