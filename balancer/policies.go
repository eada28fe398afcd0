package balancer

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// hasNode is false already while the Lease of a VIP's last able node runs out.
func (b *Balancer) hasNode(view snapshot.View) bool {
	holder := b.locate(view).Holder
	return holder != "" && (view.Group == nil || view.Group.Decision.Target != "" || view.IsAlive(holder))
}

// notePolicies has the status of a Lease's VIPPolicies follow it.
func (b *Balancer) notePolicies(m *memory, view snapshot.View) {
	policies := sets.New[string]()
	for _, service := range view.All() {
		for _, policy := range service.Policies {
			policies.Insert(policy.Name)
		}
	}
	if policies.Len() == 0 {
		return
	}
	if hasNode := b.hasNode(view); view.Group == nil || hasNode != m.hasNode {
		m.hasNode = hasNode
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
			wanted.Status.Services++
			if !b.hasNode(view) {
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
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, "Invalid", notice.Clip(policy.Explain(policy.Faults[0]))
	}
	return c
}
