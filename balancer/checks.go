package balancer

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/nodecheck"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// judgeChecks brings the State's failed checks up to the agents' reports, and returns when to call it again, or zero.
func (b *Balancer) judgeChecks(ctx context.Context) time.Time {
	if !b.leading() {
		b.judge = nodecheck.Judge{}
		return time.Time{}
	}
	topology := b.Snapshot.Topology()
	facts := nodecheck.Facts{
		Now: b.Clock.Now(), APITroubleAt: b.Liveness.APITroubleAt(), Agents: map[string]nodecheck.Agent{},
		Standing: topology.State.FailedChecks,
	}
	for node := range topology.Nodes.All() {
		if topology.Agent(node.Name) != nil {
			checks := b.Snapshot.AgentReport(node.Name).Checks
			facts.Agents[node.Name] = nodecheck.Agent{Checks: checks, OnTime: b.Snapshot.AgentIsOnTime(node.Name)}
		}
	}
	findings, lookAgain := b.judge.Findings(facts)
	b.changeState(func(state *record.State) bool {
		before := state.FailedChecks
		state.FailedChecks = findings
		return !maps.EqualFunc(before, findings, slices.Equal)
	})
	for node := range sets.KeySet(facts.Standing).Union(sets.KeySet(findings)) {
		if !slices.Equal(facts.Standing[node], findings[node]) {
			log.FromContext(ctx).Info("The checks that a node fails have changed", "node", node, "failed", findings[node])
		}
	}
	return lookAgain
}

// reconcileState is ReconcileLease for the state Lease.
func (b *Balancer) reconcileState(ctx context.Context) (time.Time, error) {
	judgeAgain := b.judgeChecks(ctx)
	publishAgain, err := b.publishState(ctx)
	if publishAgain.IsZero() || !judgeAgain.IsZero() && judgeAgain.Before(publishAgain) {
		return judgeAgain, err
	}
	return publishAgain, err
}
