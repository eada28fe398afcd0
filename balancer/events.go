package balancer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Event reasons, besides the kinds of move and the reasons to leave a Service alone.
const (
	reasonDryRun        = "DryRun"
	reasonElectionOff   = "ElectionOff"
	reasonFailbackHeld  = "FailbackHeld"
	reasonForeignHolder = "ForeignHolder"
	reasonKubeVipFault  = "KubeVipFault"
	reasonNoAbleNode    = "NoAbleNode"
	reasonNoLease       = "NoLease"
	reasonSharedAddress = "SharedAddress"
	reasonUnknownNode   = "UnknownNode"
	reasonUnlistedNode  = "UnlistedNode"
	reasonWriteFailed   = "WriteFailed"
)

// How long a Service may be without a Lease before that is worth an Event.
const leaseGrace = 10 * time.Second

// notice is a state of affairs. It gets one Event when it arises, not one for each turn that finds it.
type notice struct {
	service           snapshot.Key
	eventType, reason string
	node, note        string
}

func (t *turn) warn(reason, node, format string, args ...any) {
	t.notice(corev1.EventTypeWarning, reason, node, fmt.Sprintf(format, args...))
}

func (t *turn) inform(reason, node, format string, args ...any) {
	t.notice(corev1.EventTypeNormal, reason, node, fmt.Sprintf(format, args...))
}

func (t *turn) notice(eventType, reason, node, note string) {
	for _, service := range t.Services {
		t.notices = append(t.notices, notice{service: service.Key, eventType: eventType, reason: reason, node: node, note: note})
	}
}

// tell emits the notices that are new since the last turn.
func (t *turn) tell() {
	if !t.leading.Load() {
		return
	}
	services := slices.Clone(t.Services)
	for _, left := range t.LeftAlone {
		services = append(services, left.Service)
	}
	for _, service := range services {
		for _, n := range t.notices {
			if n.service == service.Key && !t.memory.told.Has(n) {
				t.emit(service, n)
			}
		}
	}
	t.memory.told = sets.New(t.notices...)
}

func (t *turn) emit(service *snapshot.Service, n notice) {
	// The API server refuses a longer note.
	const longest = 1024
	note := strings.ToValidUTF8(n.note[:min(len(n.note), longest)], "")
	// The recorder merges Events that differ only in their note, but not those about different nodes.
	var related runtime.Object
	if n.node != "" {
		related = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.node}}
	}
	t.Events.Eventf(service.Object, related, n.eventType, n.reason, "PlaceVIP", "%s", note)
}

// noticeSetup collects the problems that do not depend on the phase of the Lease.
func (t *turn) noticeSetup() {
	for _, left := range t.LeftAlone {
		t.notices = append(t.notices, notice{
			service: left.Service.Key, eventType: corev1.EventTypeWarning, reason: string(left.Reason), note: "Not placed: " + left.Detail,
		})
	}
	if t.Group == nil {
		return
	}
	decision := t.decision()
	if len(t.Group.Unmatched) > 0 {
		t.warn(reasonUnknownNode, "", "%s: %s", placement.PriorityKey, strings.Join(t.Group.Unmatched, "; "))
	}
	switch {
	case t.Topology.Fleet.ElectionOff() && (t.Lease == nil || t.Lease.Phase == snapshot.Released):
		t.warn(reasonElectionOff, "", "kube-vip runs without per-Service election, so this VIP cannot be placed. Set svc_election=true in kube-vip's environment.")
	case decision.Target == "":
		t.warn(reasonNoAbleNode, "", "No node is able to hold the VIP, so it is left to kube-vip: %s.", summarise(decision.Ranking))
	case !decision.Of(decision.Target).Listed:
		t.warn(reasonUnlistedNode, decision.Target, "The VIP goes to %s, which %s does not list, because no listed node can take it.", decision.Target, placement.PriorityKey)
	}
	t.noticeLeftBehind()
	for _, verdict := range decision.Ranking {
		if pod := t.kubeVip(verdict.Node); verdict.Reason == placement.StoppedCompeting && pod.NeverCompetesAgain() {
			t.warn(reasonKubeVipFault, verdict.Node, "Node %s cannot take this VIP again: kube-vip %s never competes for a Lease that it lost. Restart pod %s, or upgrade kube-vip.",
				verdict.Node, pod.Version, pod.Pod)
		}
	}
}

// noticeLeftBehind names the kube-vip that has lost a shared address, because it announces it until it is restarted.
func (t *turn) noticeLeftBehind() {
	if t.Lease == nil || !t.Group.Shared() {
		return
	}
	move := t.Lease.Record.Move
	if pod := t.kubeVip(move.From); move.Kind == record.Failover && pod.Running && pod.Incarnation == move.FromIncarnation {
		t.warn(reasonKubeVipFault, move.From, "kube-vip on %s may still announce this address, because it is shared with another Service. Restart pod %s.",
			move.From, pod.Pod)
	}
}

// summarise lists the reasons of a ranking, each with its first few nodes.
func summarise(ranking []placement.Verdict) string {
	const named = 5
	nodes := map[placement.Reason][]string{}
	for _, verdict := range ranking {
		nodes[verdict.Reason] = append(nodes[verdict.Reason], verdict.Node)
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		names := slices.Sorted(slices.Values(nodes[reason]))
		if len(names) > named {
			names = append(names[:named], fmt.Sprintf("%d more", len(names)-named))
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", reason, strings.Join(names, ", ")))
	}
	if len(parts) == 0 {
		return "the cluster has no nodes"
	}
	return strings.Join(parts, ", ")
}

func (t *turn) noticeMissingLease() {
	if t.memory.missingSince.IsZero() {
		t.memory.missingSince = t.now
	}
	if !t.Topology.Fleet.ElectionOff() && t.decision().Target != "" && t.reached(t.memory.missingSince.Add(leaseGrace)) {
		t.warn(reasonNoLease, "", "kube-vip has not created Lease %s, so this VIP cannot be placed. It needs svc_election=true in its environment, and the Service needs an address and an endpoint.", t.Key)
	}
}

func (t *turn) noticeDryRun(move record.Move) {
	t.inform(reasonDryRun, move.To, "Dry run, nothing was changed. %s", describe(move))
}

// reportMove tells of a move whose first write has just been made.
func (t *turn) reportMove(ctx context.Context, next record.Record) {
	move, previous := next.Move, t.Lease.Record.Move
	t.memory.moving = move
	if move.Kind == previous.Kind && move.Started.Equal(&previous.Started) {
		return
	}
	t.metrics.moves.WithLabelValues(string(move.Kind), string(move.Reason)).Inc()
	log.FromContext(ctx).Info("Moving a VIP", "lease", t.Key.String(), "kind", move.Kind, "reason", move.Reason, "from", move.From, "to", move.To, "careful", move.Careful)
	for _, service := range t.Services {
		t.emit(service, notice{eventType: corev1.EventTypeNormal, reason: string(move.Kind), node: move.To, note: describe(move)})
		if move.Reason == placement.FailedPickup {
			t.emit(service, t.failedPickup(move.From, next.Bench[move.From].BackOff()))
		}
	}
}

func (t *turn) failedPickup(node string, benched time.Duration) notice {
	cure := "Check that kube-vip runs there."
	if pod := t.kubeVip(node).Pod; pod.Name != "" {
		cure = fmt.Sprintf("Check its log, or restart pod %s.", pod)
	}
	return notice{
		eventType: corev1.EventTypeWarning, reason: string(placement.FailedPickup), node: node,
		note: fmt.Sprintf("kube-vip on %s did not pick the VIP up, so the node is passed over for %s. %s", node, benched, cure),
	}
}

func describe(move record.Move) string {
	if move.Kind == record.Release {
		return fmt.Sprintf("Leaving the VIP to kube-vip's own election (%s: %s).", move.From, move.Reason)
	}
	return fmt.Sprintf("Moving the VIP from %s to %s (%s: %s).", move.From, move.To, move.From, move.Reason)
}

// errorReason is steady from one failed attempt to the next, as a notice must be.
func errorReason(err error) string {
	if reason := apierrors.ReasonForError(err); reason != metav1.StatusReasonUnknown {
		return string(reason)
	}
	return "the API server does not answer"
}
