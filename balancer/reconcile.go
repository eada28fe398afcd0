package balancer

import (
	"context"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// planPoll is how soon to come back to a Lease whose spread group another worker is planning.
const planPoll = 10 * time.Millisecond

// memory is what we keep about a Lease between steps.
type memory struct {
	move.Memory
	// outdated is a Lease or a VIPAssignment that we know the API server to be past, and outdatedAt since when.
	outdated   client.Object
	outdatedAt time.Time
	// assignment is the name of the VIPAssignment that the Lease last called for.
	assignment    string
	awaitsRenewal atomic.Bool
	// turn is when a move that a VIPPolicy calls for may begin, and hasNode what the policies' status last counted.
	turn    time.Time
	hasNode bool
}

func (m *memory) isBehind(view snapshot.View) bool {
	return view.Lease != nil && m.outdated == view.Lease.Object || view.Assignment != nil && m.outdated == view.Assignment
}

// ReconcileLease takes the next step for a Lease, and returns when to call it again, or zero.
// Calls for one Lease must not overlap.
func (b *Balancer) ReconcileLease(ctx context.Context, key snapshot.Key) (time.Time, error) {
	switch key {
	case b.Snapshot.StateKey():
		return b.reconcileState(ctx)
	case b.Snapshot.HeartbeatKey():
		return b.beat(ctx)
	}
	known, _ := b.memories.LoadOrStore(key, &memory{})
	m, checks := known.(*memory), map[move.Check]bool{}
	for {
		view, planned := b.Snapshot.TryView(key)
		if !planned {
			return b.Clock.Now().Add(planPoll), nil
		}
		// Acting again on a reading that we know to be behind would only repeat the request.
		if due := m.outdatedAt.Add(writeTimeout); m.isBehind(view) && b.Clock.Now().Before(due) {
			b.awaitRenewal(m, view)
			return due, nil
		}
		b.Liveness.Follow(view, b.leading())
		facts := b.facts(view)
		facts.Memory, facts.Checks = m.Memory, checks
		step := move.Next(facts)
		if step.Action != move.CheckNode || !b.leading() {
			return b.take(ctx, m, facts, b.awaitTurn(m, facts, step))
		}
		var err error
		checks[step.Check], err = b.check(ctx, view, step.Check)
		if err != nil {
			return time.Time{}, err
		}
	}
}

func (b *Balancer) locate(view snapshot.View) assignment.Location {
	return assignment.Locate(view, b.Clock.Now(), b.Liveness.APITroubleAt())
}

func (b *Balancer) facts(view snapshot.View) move.Facts {
	return move.Facts{
		View: view, Now: b.Clock.Now(),
		APITroubleAt: b.Liveness.APITroubleAt(), ReadOnly: !b.leading() || b.options.DryRun,
	}
}

func (b *Balancer) check(ctx context.Context, view snapshot.View, check move.Check) (bool, error) {
	namespace := view.Group.Lead.Lease.Namespace
	switch check.Question {
	case move.KubeVipLives:
		return b.Liveness.Lives(ctx, namespace, check.To, check.From, view.Timings(check.To).RenewalWindow())
	case move.AgentLives:
		return b.Liveness.AgentLives(ctx, namespace, check.To, check.From)
	case move.PassOverHolder:
		return true, b.Liveness.NoteTakeover(ctx, namespace, check.From, view.Reports[check.To].SilentSince())
	default:
		return b.Liveness.Answers(ctx, namespace, check.To, check.From)
	}
}

// take carries a step out, and tells of it.
func (b *Balancer) take(ctx context.Context, m *memory, facts move.Facts, step move.Step) (time.Time, error) {
	var done bool
	var err error
	m.Memory = step.Memory
	if !facts.ReadOnly {
		done, err = b.write(ctx, m, facts, step)
	}
	if done {
		m.Memory = step.Done(facts)
	}
	name := facts.AssignmentName()
	b.noteAssignmentWrite(facts.Key, name, step.Action == move.WriteAssignment && err != nil)
	b.report(ctx, facts, step, done, err)

	for _, affected := range []string{m.assignment, name} {
		if affected != "" && (affected != name || step.Action != move.WriteAssignment) {
			b.WakeAssignment(affected)
		}
	}
	m.assignment = name
	b.wakeRestricted(facts.View)
	b.notePolicies(m, facts.View)
	switch {
	case facts.Group == nil && err == nil && (done || facts.ReadOnly || step.Action == move.Wait):
		b.memories.Delete(facts.Key)
	case m.isBehind(facts.View) && err == nil && step.Action != move.Wait:
		b.awaitRenewal(m, facts.View)
		return m.outdatedAt.Add(writeTimeout), nil
	case step.OnRenewal:
		b.awaitRenewal(m, facts.View)
	}
	return step.LookAgain, err
}

// awaitRenewal has the Lease looked at after its next change, even if that is a plain renewal.
func (b *Balancer) awaitRenewal(m *memory, view snapshot.View) {
	m.awaitsRenewal.Store(true)
	if b.Snapshot.Lease(view.Key) != view.Lease {
		b.WakeLease(view.Key)
	}
}

func (b *Balancer) noteRenewal(key snapshot.Key, node string) {
	b.Liveness.NoteRenewal(key.Namespace, node)
	if m, known := b.memories.Load(key); known && m.(*memory).awaitsRenewal.Swap(false) {
		b.WakeLease(key)
	}
}
