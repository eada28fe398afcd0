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
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/triage"
)

// patient is what the deciding loop knows of a node beyond its record. None of it needs to outlive the process.
type patient struct {
	task *task
	// told holds the standing problems that have had their Event.
	told map[triage.Reason]bool
	// writeAfter spaces out writes that the API server refuses. refused says whether this pass comes before it.
	writeAfter time.Time
	refused    bool
	// unasked is the start of an attempt that this process stored, and has not yet asked the provider for.
	unasked time.Time
	// pretended is what a dry run would have written.
	pretended *triage.State
	// leaves is the vacancy that deleting the Node would open, and filled says whether it has closed another's.
	leaves *triage.Vacancy
	filled bool
}

// pass is one decision on one listing.
type pass struct {
	objects []corev1.Node
	nodes   []triage.Node
	triage.Decision
}

func (h *healer) keepDeciding(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { h.logError(ctx, h.step(ctx)) }, min(time.Second, h.config.RecheckInterval))
}

func (h *healer) step(ctx context.Context) error {
	objects, err := h.cachedNodes(ctx)
	if err != nil {
		return err
	}
	p := h.decide(objects)
	if h.escalates(p) {
		if objects, err = h.liveNodes(ctx); err != nil {
			return err
		}
		p = h.decide(objects)
	}
	if p.Storm {
		h.lastStorm = time.Now()
	}
	for i := range p.objects {
		h.carryOut(ctx, &p.objects[i], p.nodes[i], p.Plans[i])
	}
	h.metrics.observe(p)
	return nil
}

func (h *healer) decide(objects []corev1.Node) pass {
	cluster := triage.Cluster{Now: time.Now(), LastStorm: h.lastStorm, Started: h.started}
	cluster.Nodes = h.examine(objects, cluster.Now)
	var outcomes map[provider.Attempt]triage.Outcome
	if state := h.providerState.Load(); state != nil {
		cluster.ProviderOff, outcomes = state.off(), state.outcomes
	}
	h.register(objects)
	cluster.Vacancies = h.openVacancies(objects, cluster.Now)
	for i := range cluster.Nodes {
		node, patient := &cluster.Nodes[i], h.patients[objects[i].UID]
		if patient.pretended != nil && patient.pretended.Equal(node.State) {
			patient.pretended = nil
		} else if patient.pretended != nil {
			node.State = *patient.pretended
		}
		patient.refused = cluster.Now.Before(patient.writeAfter)
		node.Done = patient.pollTask()
		if patient.leaves = nil; node.Record.Phase != triage.Repairing {
			continue
		}
		patient.leaves = &triage.Vacancy{ControlPlane: node.ControlPlane, Since: node.Record.Attempt.Started}
		if outcome, concluded := outcomes[provider.AttemptOf(node.Name, node.Record.Attempt.Started)]; concluded {
			node.Outcome = &outcome
		}
	}
	return pass{objects, cluster.Nodes, triage.Decide(h.policy, cluster)}
}

// register gives each node a patient, and ends the work on those that are gone.
func (h *healer) register(objects []corev1.Node) {
	present := make(map[types.UID]bool, len(objects))
	for i := range objects {
		uid := objects[i].UID
		if present[uid] = true; h.patients[uid] == nil {
			h.patients[uid] = &patient{}
		}
	}
	for uid, patient := range h.patients {
		if !present[uid] {
			patient.stopTask()
			delete(h.patients, uid)
			if patient.leaves != nil {
				h.vacancies = append(h.vacancies, *patient.leaves)
			}
		}
	}
}

// openVacancies closes each vacancy that a new Ready node has filled, or whose repair has timed out.
func (h *healer) openVacancies(objects []corev1.Node, now time.Time) []triage.Vacancy {
	h.vacancies = slices.DeleteFunc(h.vacancies, func(vacancy triage.Vacancy) bool {
		for i := range objects {
			node, patient := &objects[i], h.patients[objects[i].UID]
			isNew := node.CreationTimestamp.After(vacancy.Since)
			if isNew && !patient.filled && isReady(node) && check.IsControlPlane(node) == vacancy.ControlPlane {
				patient.filled = true
				return true
			}
		}
		return now.After(vacancy.Since.Add(h.policy.RepairTimeout))
	})
	return h.vacancies
}

// escalates reports whether a pass would take a step of treatment. The limits must then hold on a fresh listing.
func (h *healer) escalates(p pass) bool {
	for i, plan := range p.Plans {
		node, patient := p.nodes[i], h.patients[p.objects[i].UID]
		advances := plan.Record.InTreatment() && (plan.Record.Phase != node.Record.Phase || plan.Cordoned != node.Cordoned)
		if !patient.refused && (advances || patient.needsTask(plan.Work)) {
			return true
		}
	}
	return false
}

func (h *healer) carryOut(ctx context.Context, object *corev1.Node, node triage.Node, plan triage.Plan) {
	patient := h.patients[object.UID]
	h.tellProblems(object, patient, node, plan)
	stored := plan.Equal(node.State) || h.store(ctx, object, patient, plan)
	if started := plan.Record.Attempt.Started; stored && !started.Equal(node.Record.Attempt.Started) {
		patient.unasked = started
	}
	// A finished task is kept until the record has taken it in.
	if patient.task != nil && patient.task.work != plan.Work && (stored || node.Done == "") {
		patient.stopTask()
	}
	if stored && !patient.refused && patient.needsTask(plan.Work) {
		started := plan.Record.Attempt.Started
		request := provider.Request{Number: plan.Record.Attempts, Started: started, Again: !started.Equal(patient.unasked)}
		patient.task, patient.unasked = h.startTask(ctx, object, plan.Work, request), time.Time{}
	}
}

func (h *healer) store(ctx context.Context, node *corev1.Node, patient *patient, plan triage.Plan) (stored bool) {
	var err error
	switch {
	case h.config.DryRun:
		patient.pretended = &plan.State
	case patient.refused:
		return false
	default:
		err = h.write(ctx, node, plan.State)
	}
	switch {
	case err == nil:
		for _, note := range plan.Notes {
			h.tell(node, note)
		}
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The next pass judges the Node as it now is.
	default:
		patient.writeAfter = time.Now().Add(h.config.RecheckInterval)
		h.tell(node, triage.Notef(triage.ReasonWriteFailed, "The Node could not be updated, so its next step waits: %v", err))
	}
	return err == nil
}
