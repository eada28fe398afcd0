package healer

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/check"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// nodeEntry is what the deciding loop knows of a node beyond its record. None of it needs to outlive the process.
type nodeEntry struct {
	task *task
	// told holds the standing problems that have had their Event.
	told map[decide.Reason]bool
	// writeAfter spaces out writes that the API server refuses. refused says whether this pass comes before it.
	writeAfter time.Time
	refused    bool
	// unrequested is the start of an attempt that this process stored, and has not yet asked the provider for.
	unrequested time.Time
	// dryRunState is what a dry run would have written.
	dryRunState *decide.State
	// leaves is the deleted that deleting the Node would open, and filled says whether it has closed another's.
	leaves *decide.DeletedNode
	filled bool
}

// pass is one decision on one listing.
type pass struct {
	objects []corev1.Node
	nodes   []decide.Node
	decide.Decision
}

func (h *healer) reconcileLoop(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { h.logError(ctx, h.step(ctx)) }, min(time.Second, h.config.RecheckInterval))
}

func (h *healer) step(ctx context.Context) error {
	objects, err := h.cachedNodes(ctx)
	if err != nil {
		return err
	}
	p := h.plan(objects)
	if h.escalates(p) {
		if objects, err = h.liveNodes(ctx); err != nil {
			return err
		}
		p = h.plan(objects)
	}
	if p.TooManySick {
		h.lastTooManySick = time.Now()
	}
	for i := range p.objects {
		h.apply(ctx, &p.objects[i], p.nodes[i], p.Plans[i])
	}
	h.metrics.observe(p)
	return nil
}

func (h *healer) plan(objects []corev1.Node) pass {
	cluster := decide.Cluster{Now: time.Now(), LastTooManySick: h.lastTooManySick, Started: h.started}
	cluster.Nodes = h.describe(objects, cluster.Now)
	var outcomes map[provider.Attempt]decide.Outcome
	if state := h.providerState.Load(); state != nil {
		cluster.ProviderOff, outcomes = state.off(), state.outcomes
	}
	h.register(objects)
	cluster.Deleted = h.awaitingReplacement(objects, cluster.Now)
	for i := range cluster.Nodes {
		node, nodeEntry := &cluster.Nodes[i], h.entries[objects[i].UID]
		if nodeEntry.dryRunState != nil && nodeEntry.dryRunState.Equal(node.State) {
			nodeEntry.dryRunState = nil
		} else if nodeEntry.dryRunState != nil {
			node.State = *nodeEntry.dryRunState
		}
		nodeEntry.refused = cluster.Now.Before(nodeEntry.writeAfter)
		node.Done = nodeEntry.pollTask()
		if nodeEntry.leaves = nil; node.Record.Phase != decide.Repairing {
			continue
		}
		nodeEntry.leaves = &decide.DeletedNode{ControlPlane: node.ControlPlane, Since: node.Record.Attempt.Started}
		if outcome, concluded := outcomes[provider.AttemptOf(node.Name, node.Record.Attempt.Started)]; concluded {
			node.Outcome = &outcome
		}
	}
	return pass{objects, cluster.Nodes, decide.Next(h.policy, cluster)}
}

// register gives each node a nodeEntry, and ends the work on those that are gone.
func (h *healer) register(objects []corev1.Node) {
	present := make(map[types.UID]bool, len(objects))
	for i := range objects {
		uid := objects[i].UID
		if present[uid] = true; h.entries[uid] == nil {
			h.entries[uid] = &nodeEntry{}
		}
	}
	for uid, nodeEntry := range h.entries {
		if !present[uid] {
			nodeEntry.stopTask()
			delete(h.entries, uid)
			if nodeEntry.leaves != nil {
				h.deleted = append(h.deleted, *nodeEntry.leaves)
			}
		}
	}
}

// awaitingReplacement closes each deleted that a new Ready node has filled, or whose repair has timed out.
func (h *healer) awaitingReplacement(objects []corev1.Node, now time.Time) []decide.DeletedNode {
	h.deleted = slices.DeleteFunc(h.deleted, func(deleted decide.DeletedNode) bool {
		for i := range objects {
			node, nodeEntry := &objects[i], h.entries[objects[i].UID]
			isNew := node.CreationTimestamp.After(deleted.Since)
			if isNew && !nodeEntry.filled && isReady(node) && check.IsControlPlane(node) == deleted.ControlPlane {
				nodeEntry.filled = true
				return true
			}
		}
		return now.After(deleted.Since.Add(h.policy.RepairTimeout))
	})
	return h.deleted
}

// escalates reports whether a pass would take a step of treatment. The limits must then hold on a fresh listing.
func (h *healer) escalates(p pass) bool {
	for i, plan := range p.Plans {
		node, nodeEntry := p.nodes[i], h.entries[p.objects[i].UID]
		advances := plan.Record.InTreatment() && (plan.Record.Phase != node.Record.Phase || plan.Cordoned != node.Cordoned)
		if !nodeEntry.refused && (advances || nodeEntry.needsTask(plan.Work)) {
			return true
		}
	}
	return false
}

func (h *healer) apply(ctx context.Context, object *corev1.Node, node decide.Node, plan decide.Plan) {
	nodeEntry := h.entries[object.UID]
	h.emitProblems(object, nodeEntry, node, plan)
	stored := plan.Equal(node.State) || h.store(ctx, object, nodeEntry, plan)
	if started := plan.Record.Attempt.Started; stored && !started.Equal(node.Record.Attempt.Started) {
		nodeEntry.unrequested = started
	}
	// A finished task is kept until the record has taken it in.
	if nodeEntry.task != nil && nodeEntry.task.work != plan.Work && (stored || node.Done == "") {
		nodeEntry.stopTask()
	}
	if stored && !nodeEntry.refused && nodeEntry.needsTask(plan.Work) {
		started := plan.Record.Attempt.Started
		request := provider.Request{Number: plan.Record.Attempts, Started: started, Again: !started.Equal(nodeEntry.unrequested)}
		nodeEntry.task, nodeEntry.unrequested = h.startTask(ctx, object, plan.Work, request), time.Time{}
	}
}

func (h *healer) store(ctx context.Context, node *corev1.Node, nodeEntry *nodeEntry, plan decide.Plan) (stored bool) {
	var err error
	switch {
	case h.config.DryRun:
		nodeEntry.dryRunState = &plan.State
	case nodeEntry.refused:
		return false
	default:
		err = h.write(ctx, node, plan.State)
	}
	switch {
	case err == nil:
		for _, event := range plan.Events {
			h.emit(node, event)
		}
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The next pass judges the Node as it now is.
	default:
		nodeEntry.writeAfter = time.Now().Add(h.config.RecheckInterval)
		h.emit(node, decide.Eventf(decide.ReasonWriteFailed, "The Node could not be updated, so its next step waits: %v", err))
	}
	return err == nil
}
