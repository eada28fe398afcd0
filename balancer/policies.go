package balancer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// policyPace is the least time between two moves that VIPPolicies call for.
	policyPace = 100 * time.Millisecond
	// turnLife is how long a turn may go unused, as it does while a timed handover waits for a renewal.
	turnLife = 30 * time.Second
)

// pacer hands out turns, so that a new policy does not move hundreds of VIPs in one instant.
type pacer struct {
	mu   sync.Mutex
	next time.Time
}

func (p *pacer) reserve(now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	turn := slices.MaxFunc([]time.Time{now, p.next}, time.Time.Compare)
	p.next = turn.Add(policyPace)
	return turn
}

// awaitTurn returns a step that may have to wait as a wait until its turn, or else as it is.
func (b *Balancer) awaitTurn(m *memory, facts move.Facts, step move.Step) move.Step {
	if !step.Paced || facts.ReadOnly {
		return step
	}
	if facts.Now.Sub(m.turn) > turnLife {
		m.turn = b.pacer.reserve(facts.Now)
	}
	if facts.Now.Before(m.turn) {
		step.Action, step.LookAgain = move.Wait, m.turn
	} else {
		m.turn = time.Time{}
	}
	return step
}

// hasNode is false already while the Lease of a VIP's last able node runs out.
func (b *Balancer) hasNode(view snapshot.View) bool {
	holder := b.locate(view).Holder
	return holder != "" && (view.Group == nil || view.Group.Decision.Target != "" || view.IsAlive(holder))
}

// notePolicies has the status of a Lease's VIPPolicies follow it, and the fences of its Services that are left alone.
func (b *Balancer) notePolicies(m *memory, view snapshot.View) {
	policies := sets.New[string]()
	for _, service := range view.All() {
		for _, policy := range service.Policies {
			policies.Insert(policy.Name)
		}
	}
	for _, left := range view.LeftAlone {
		for i := 0; len(left.Service.Policy.Rules) > 0 && i < len(left.Service.Served); i++ {
			b.WakeAssignment(v1alpha1.AssignmentName(left.Service.Served[i]))
		}
	}
	if policies.Len() > 0 && (view.Group == nil || b.hasNode(view) != m.hasNode) {
		m.hasNode = b.hasNode(view)
		for name := range policies {
			b.WakePolicy(name)
		}
	}
}

// ReconcilePolicy brings the status of a VIPPolicy up to date.
func (b *Balancer) ReconcilePolicy(ctx context.Context, name string) (lookAgain time.Time, err error) {
	policy := b.Snapshot.Policy(name)
	switch {
	case policy == nil || !b.leading() || b.options.DryRun:
		return time.Time{}, nil
	case !b.speaksForCluster():
		return b.Clock.Now().Add(republishPause), nil
	}

	wanted := policy.Object.DeepCopy()
	wanted.Status.Services, wanted.Status.WithoutNode = 0, 0
	for _, service := range b.Snapshot.Under(name) {
		if view := b.Snapshot.View(service.Lease); view.Topology.IsKubeVips(service) {
			if wanted.Status.Services++; !b.hasNode(view) {
				wanted.Status.WithoutNode++
			}
		}
	}
	meta.SetStatusCondition(&wanted.Status.Conditions, validCondition(policy))
	if equality.Semantic.DeepEqual(policy.Object.Status, wanted.Status) {
		return time.Time{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// The write that came first is announced in its turn.
	if err := b.API.WritePolicyStatus(ctx, wanted); err != nil && !isOvertaken(err) {
		return time.Time{}, fmt.Errorf("writing the status of VIPPolicy %s: %w", name, err)
	}
	return time.Time{}, nil
}

func validCondition(policy *snapshot.Policy) metav1.Condition {
	c := metav1.Condition{
		Type: v1alpha1.ConditionValid, Status: metav1.ConditionTrue, Reason: "Parsed",
		ObservedGeneration: policy.Object.Generation,
	}
	if len(policy.Faults) > 0 {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, "Invalid", notice.Clip(policy.Faults[0].String())
	}
	return c
}
