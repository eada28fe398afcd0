package balancer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	eventAction = "PlaceVIP"
	// The recorder keeps each Event for minutes, so one namespace gets only so many: a burst, and then some a second.
	eventBurst, eventRate = 3000, 2
	busyNamespaces        = 256
)

type serviceNotice struct {
	service types.UID
	notice.Notice
}

// report tells of a step in Events, metrics and the log.
func (b *Balancer) report(ctx context.Context, facts move.Facts, step move.Step, done bool, err error) {
	if !b.leading() {
		b.notices.Update(facts.Key)
		return
	}
	if completed := step.Completed; completed.To != "" {
		took := facts.Now.Sub(completed.Started.Time)
		b.metrics.duration.WithLabelValues(string(completed.Kind)).Observe(took.Seconds())
	}
	switch next := step.Record.Move; {
	case err != nil && step.Action != move.AnnotateServices:
		// Unlike the error, its reason is the same from one attempt to the next.
		reason := cmp.Or(apierrors.ReasonForError(err), "the API server does not answer")
		step.Notices = append(step.Notices, notice.Notice{
			Warning: true, Reason: "WriteFailed", Note: written(facts, step) + " cannot be written: " + string(reason),
		})
	case step.Action == move.WriteAssignment && done && next.Kind != "":
		b.reportMove(ctx, facts.View, step.Record)
	case step.Action != move.WriteHolder || facts.ByAgent:
	case b.options.DryRun:
		step.Notices = append(step.Notices, notice.Notice{
			Reason: "DryRun", Node: next.To, Note: "Dry run, nothing was changed. " + describe(next),
		})
	case done && (next.Kind != facts.Lease.Record.Move.Kind || !next.Started.Equal(&facts.Lease.Record.Move.Started)):
		b.reportMove(ctx, facts.View, step.Record)
	}
	b.reportProblems(facts.View, step.Notices)
}

func (b *Balancer) reportProblems(view snapshot.View, notices []notice.Notice) {
	var problems []serviceNotice
	services := map[types.UID]*snapshot.Service{}
	add := func(service *snapshot.Service, n notice.Notice) {
		problems, services[service.UID] = append(problems, serviceNotice{service.UID, n}), service
	}
	for _, service := range view.Services {
		for _, n := range notices {
			add(service, n)
		}
	}
	for _, left := range view.LeftAlone {
		add(left.Service, notice.Notice{Warning: true, Reason: string(left.Reason), Note: "Not placed: " + left.Detail})
	}
	for _, problem := range b.notices.Update(view.Key, problems...) {
		if problem.Reason == move.ReasonUnknownNode {
			notes := view.Topology.Nodes.WhyUnmatched(view.Group.Lead.Policy.Priority)
			problem.Note = move.PrioritySetting(view.Group.Lead.Policy) + ": " + strings.Join(notes, "; ")
		}
		b.emit(problem.Notice, services[problem.service])
	}
}

// reportMove tells of a move whose first write has just been made.
func (b *Balancer) reportMove(ctx context.Context, view snapshot.View, next record.Record) {
	m := next.Move
	b.metrics.moves.WithLabelValues(string(m.Kind), string(m.Reason)).Inc()
	log.FromContext(ctx).Info("Moving a VIP",
		"lease", view.Key.String(), "kind", m.Kind, "reason", m.Reason, "from", m.From, "to", m.To, "careful", m.Careful)
	notices := []notice.Notice{{Reason: string(m.Kind), Node: m.To, Note: describe(m)}}
	if m.Reason == placement.FailedPickup {
		cure := "Check that kube-vip runs there."
		if pod := view.Topology.Fleet.On(m.From); pod.ServesServices {
			cure = "Check its log. To restart it, " + pod.HowToRestart()
		}
		notices = append(notices, notice.Notice{
			Warning: true, Reason: string(m.Reason), Node: m.From,
			Note: fmt.Sprintf("kube-vip on %s did not pick the VIP up, so the node is passed over for %s. %s",
				m.From, next.BackOffs[m.From].Duration(), cure),
		})
	}
	for _, service := range view.Services {
		for _, n := range notices {
			b.emit(n, service)
		}
	}
}

func (b *Balancer) emit(n notice.Notice, service *snapshot.Service) {
	limiter, known := b.eventRates.Get(service.Namespace)
	if !known {
		limiter = flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(eventRate, eventBurst, b.Clock)
		b.eventRates.Add(service.Namespace, limiter)
	}
	if limiter.(flowcontrol.PassiveRateLimiter).TryAccept() {
		n.Emit(b.Events, service.Service, eventAction)
	}
}

func describe(m record.Move) string {
	if m.Kind == record.Release {
		return fmt.Sprintf("Leaving the VIP to kube-vip's own election (%s).", m.Explanation())
	}
	return fmt.Sprintf("Moving the VIP from %s to %s (%s).", m.From, m.To, m.Explanation())
}
