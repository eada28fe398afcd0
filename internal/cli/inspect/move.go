package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// MaxReason is the length of the longest reason for a manual move, in characters.
const MaxReason = 256

// MoveRequest asks for a manual move, or without a Node for the end of one.
type MoveRequest struct {
	Service snapshot.Key
	Node    string
	Reason  string
	// For is how long it lasts, and Timeout how long to wait for the VIP. Zero is no limit.
	For, Timeout time.Duration
}

// MoveResult says what a MoveRequest has come to.
type MoveResult struct {
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	From      string `json:"from"`
	To        string `json:"to"`
	// ManualMove is the one that is now in force.
	ManualMove *v1alpha1.ManualMove `json:"manualMove"`
	// Shared names the other Services that have the VIP.
	Shared []string `json:"shared"`

	undone bool
}

// UndoCommand is the one that ends a Service's manual move.
func UndoCommand(service snapshot.Key) string {
	return fmt.Sprintf("kubectl vip move %s -n %s --undo", service.Name, service.Namespace)
}

// Move stores or removes a manual move, and waits until the VIP is where that leaves it.
func (l *Live) Move(ctx context.Context, request MoveRequest) (MoveResult, error) {
	key := request.Service
	view, service, err := l.find(ctx, key)
	if err != nil {
		return MoveResult{}, err
	}
	if !slices.Contains(view.Services, service) {
		return MoveResult{}, report.Refuse("the VIP of %s %s", key, leftToKubeVip(view, service).Reason)
	}
	if view.Group.Guest {
		return MoveResult{}, report.Refuse("the VIP of %s is not its to move: %s", key, view.Group.Pinned)
	}
	view = l.View(view.Group.Lead.Lease)
	result := MoveResult{
		Namespace: key.Namespace, Service: key.Name, From: Locate(view).Holder, Shared: []string{},
		undone: request.Node == "" && view.Group.ManualMove != nil,
	}
	for _, member := range view.Group.Members {
		if member.Key != key {
			result.Shared = append(result.Shared, member.Name)
		}
	}
	if request.Node != "" {
		result.ManualMove, err = l.manualMove(view, request)
		if err != nil {
			return result, err
		}
	}
	result.To = result.From
	if result.ManualMove == nil && !result.undone {
		return result, nil
	}

	waiting, cancel := WithTimeout(ctx, request.Timeout)
	defer cancel()
	moved := view.Assignment.DeepCopy()
	moved.Spec.ManualMove = result.ManualMove
	if err := l.patchAssignment(waiting, view.Assignment, moved); err != nil {
		return result, err
	}
	result.To, err = l.awaitMove(waiting, key, result.ManualMove)
	return result, err
}

// manualMove refuses one that would not take effect now.
func (l *Live) manualMove(view snapshot.View, request MoveRequest) (*v1alpha1.ManualMove, error) {
	nodes, err := l.ResolveNodes([]string{request.Node})
	if err != nil {
		return nil, err
	}
	manual := &v1alpha1.ManualMove{Node: nodes[0], Reason: request.Reason}
	if request.For > 0 {
		manual.Until = new(record.MicroTime(time.Now().Add(request.For)))
	}
	node, _ := view.Topology.Nodes.Get(manual.Node)
	holder, verdict, why := Locate(view).Holder, view.Group.Decision.Of(manual.Node), l.BalancerProblem()
	switch {
	case why != "":
	case !verdict.Able:
		why = move.Meaning(view, verdict)
	case node.Evacuating:
		why = move.Meaning(view, placement.Verdict{Node: node.Name, Reason: placement.NodeEvacuating})
	case view.Assignment == nil || view.Group.Succeeds:
		why = "it has no VIPAssignment yet, which takes an address in the Service's status"
	case holder != manual.Node:
		why = WhyItStays(view, holder, manual.Node)
	}
	if why != "" {
		return nil,
			report.Refuse("cannot move the VIP of %s to %s: %s. Nothing was changed.", request.Service, node.Name, why)
	}
	return manual, nil
}

// awaitMove returns the node on which the VIP has come to rest under a manual move, or without one.
func (l *Live) awaitMove(ctx context.Context, key snapshot.Key, manual *v1alpha1.ManualMove) (holder string,
	err error) {
	current := standing(move.Moving, "has yet to show the change")
	err = Poll(ctx, func() (bool, error) {
		view, service, found := viewOf(l.Snapshot, key)
		if !found || !slices.Contains(view.Services, service) {
			return false, fmt.Errorf("the Service %s has been deleted, or is no longer placed", key)
		}
		ended := manual != nil && !manual.InForce(time.Now())
		if !ended && !equality.Semantic.DeepEqual(view.Group.ManualMove, manual) {
			return false, nil
		}
		at := Locate(view)
		current, holder = l.outlook(l.Snapshot).next(view, service), at.Holder
		switch {
		case manual != nil && holder == manual.Node && at.Ready:
			return true, nil
		case ended:
			return false, report.Refuse("the move ended (--for) before the VIP of %s had reached %s", key, manual.Node)
		case current.State == move.Moving, current.State == move.TwoNodes, current.State.IsAtRest() && !at.Ready,
			current.State == move.Unheld && view.Group.Decision.Target != "":
			return false, nil
		case manual == nil:
			return true, nil
		}
		return false, report.Refuse("the move is stored, but the VIP of %s %s. To end the move, run: %s",
			key, current.Reason, UndoCommand(key))
	})
	if err != nil && ctx.Err() != nil {
		err = report.Refuse("the change is stored, but the wait has ended (--timeout): the VIP of %s %s", key, current.Reason)
	}
	return holder, err
}

// Table implements report.Report.
func (r MoveResult) Table() report.Table {
	key := snapshot.Key{Namespace: r.Namespace, Name: r.Service}
	lines := []string{fmt.Sprintf("The VIP of %s has moved from %s to %s.", key, cmp.Or(r.From, "no node"), r.To)}
	if r.From == r.To || r.To == "" {
		lines[0] = fmt.Sprintf("The VIP of %s is on %s.", key, cmp.Or(r.To, "no node"))
	}
	if len(r.Shared) > 0 {
		lines = append(lines, "It shares the VIP with "+notice.Few(r.Shared)+".")
	}
	switch manual := r.ManualMove; {
	case r.undone:
		lines = append(lines, "Its manual move has ended.")
	case manual == nil:
		lines = append(lines, "It has no manual move to undo.")
	case manual.Until == nil:
		lines = append(lines, "It still fails over, and prefers "+manual.Node+" until you run: "+UndoCommand(key))
	default:
		lines = append(lines, fmt.Sprintf("It still fails over, and prefers %s until %s. To end that sooner, run: %s",
			manual.Node, manual.Until.Local().Format(clockFormat), UndoCommand(key)))
	}
	return report.Table{Above: lines}
}
