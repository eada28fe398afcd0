package healer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// nodeEntry is what the reconcile loop knows of a node beyond its record. None of it needs to outlive the process.
type nodeEntry struct {
	key  client.ObjectKey
	task *task
	// writeAfter spaces out writes that the API server refuses. refused says whether this pass comes before it.
	writeAfter time.Time
	refused    bool
	// unrequested is the start of an attempt that this process stored, and has not yet asked the provider for.
	unrequested time.Time
	// dryRunState is what a dry run would have written.
	dryRunState *decide.State
}

// pass is one decision on one listing.
type pass struct {
	objects []corev1.Node
	nodes   []decide.Node
	decide.Decision
}

func (h *healer) reconcileLoop(ctx context.Context) {
	interval := min(time.Second, h.config.RecheckInterval)
	wait.UntilWithContext(ctx, func(ctx context.Context) { h.logError(ctx, h.step(ctx)) }, interval)
}

func (h *healer) step(ctx context.Context) error {
	objects, err := h.cachedNodes(ctx)
	if err != nil {
		return err
	}
	p := h.plan(ctx, objects, h.cache)
	if h.escalates(p) {
		objects, err = h.liveNodes(ctx)
		if err != nil {
			return err
		}
		p = h.plan(ctx, objects, h.live)
	}
	if p.Halted {
		h.lastHalt = time.Now()
	}
	for i := range p.objects {
		h.apply(ctx, &p.objects[i], p.nodes[i], p.Plans[i])
	}
	h.metrics.latest.Store(&p)
	return nil
}

func (h *healer) plan(ctx context.Context, objects []corev1.Node, reader client.Reader) pass {
	cluster := decide.Cluster{Now: time.Now(), LastHalt: h.lastHalt, Started: h.started, Paused: h.paused(ctx, reader)}
	cluster.Nodes = h.describe(objects, cluster.Now)
	state := ptr.Deref(h.providerState.Load(), providerState{})
	cluster.ProviderOff = state.off
	h.register(objects)
	if h.provider != nil {
		var err error
		cluster.Deleted, err = h.trackRepairs(ctx, objects, cluster)
		if err != nil {
			cluster.ProviderOff = err.Error()
		}
	}
	for i := range cluster.Nodes {
		node, entry := &cluster.Nodes[i], h.entries[objects[i].UID]
		if entry.dryRunState != nil && entry.dryRunState.Equal(node.State) {
			entry.dryRunState = nil
		} else if entry.dryRunState != nil {
			node.State = *entry.dryRunState
		}
		entry.refused = cluster.Now.Before(entry.writeAfter)
		entry.pollTask(node)
		if outcome, concluded := state.outcomes[provider.AttemptOf(node.Name, node.Record.Attempt.Started)]; concluded {
			node.Outcome = &outcome
		}
	}
	return pass{objects, cluster.Nodes, decide.Next(h.policy, cluster)}
}

// register gives each node an entry, and ends the work on those that are gone.
func (h *healer) register(objects []corev1.Node) {
	present := make(sets.Set[types.UID], len(objects))
	for i := range objects {
		if node := &objects[i]; h.entries[node.UID] == nil {
			h.entries[node.UID] = &nodeEntry{key: client.ObjectKeyFromObject(node)}
		}
		present.Insert(objects[i].UID)
	}
	for uid, entry := range h.entries {
		if !present.Has(uid) {
			entry.stopTask()
			h.problems.Update(entry.key)
			delete(h.entries, uid)
		}
	}
}

// pauseKey, on the healer's Namespace, holds all treatment back. Its value is the reason.
const pauseKey = "kube-vip-balancer.io/pause-healing"

// paused returns the reason for a pause, or "". Not to know counts as one.
func (h *healer) paused(ctx context.Context, reader client.Reader) (reason string) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := &corev1.Namespace{}
	if err := reader.Get(ctx, client.ObjectKey{Name: h.namespace}, namespace); client.IgnoreNotFound(err) != nil {
		reason = err.Error()
	} else if value, has := namespace.Annotations[pauseKey]; has && !isFalse(value) {
		reason = fmt.Sprintf("%s=%.200q on the namespace %s", pauseKey, value, h.namespace)
	}
	h.metrics.paused.Set(oneIf(reason != ""))
	return reason
}

// escalates reports whether a pass would take a step of treatment. The limits must then hold on a fresh listing.
func (h *healer) escalates(p pass) bool {
	for i, plan := range p.Plans {
		node, entry := p.nodes[i], h.entries[p.objects[i].UID]
		advances := plan.Record.InTreatment() && (plan.Record.Phase != node.Record.Phase || plan.Cordoned != node.Cordoned)
		if !entry.refused && (advances || entry.needsTask(plan.Work)) {
			return true
		}
	}
	return false
}

func (h *healer) apply(ctx context.Context, object *corev1.Node, node decide.Node, plan decide.Plan) {
	entry := h.entries[object.UID]
	h.emitProblems(object, node, plan.Hold)
	// A dry run never writes the autoscaler's annotation, so it would be due on every pass.
	scaleDownIsDue := !h.config.DryRun && len(h.scaleDownChanges(object, plan.Record)) > 0
	isUpToDate := plan.Equal(node.State) && !scaleDownIsDue
	stored := isUpToDate || h.store(ctx, object, entry, plan)
	if started := plan.Record.Attempt.Started; stored && !started.Equal(node.Record.Attempt.Started) {
		entry.unrequested = started
	}
	// A finished task is kept until the record has taken it in.
	if entry.task != nil && entry.task.work != plan.Work && (stored || node.Done == "" && node.Blocked == "") {
		entry.stopTask()
	}
	if stored && !entry.refused && entry.needsTask(plan.Work) {
		started := plan.Record.Attempt.Started
		request := provider.Request{
			Number: plan.Record.Attempts, Replace: plan.Replace,
			Started: started, Again: !started.Equal(entry.unrequested),
		}
		entry.task, entry.unrequested = h.startTask(ctx, object, plan.Work, request), time.Time{}
	}
}

func (h *healer) store(ctx context.Context, node *corev1.Node, entry *nodeEntry, plan decide.Plan) (stored bool) {
	var err error
	switch {
	case h.config.DryRun:
		entry.dryRunState = &plan.State
	case entry.refused:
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
		entry.writeAfter = time.Now().Add(h.config.RecheckInterval)
		h.emit(node, decide.Eventf(decide.ReasonWriteFailed,
			"The Node could not be updated, so its next step waits: %v", err))
	}
	return err == nil
}
