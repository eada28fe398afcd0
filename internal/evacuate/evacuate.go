// Package evacuate waits for the balancer to take the VIPs off nodes that are marked for evacuation.
package evacuate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const pollInterval = 100 * time.Millisecond

// ErrNoProgress ends a Wait in which no VIP has been on the move for its Patience.
var ErrNoProgress = errors.New("no VIP is moving")

type vip struct {
	name string
	assignment.Location
}

// StaysOnLeader reports whether a managed VIP is with the leader of kube-vip's global election, and no agent there
// could hand it on.
func StaysOnLeader(view snapshot.View, holder string) bool {
	return view.Group != nil && view.HasGlobalElection() && !view.ByAgent &&
		(!view.Topology.Fences(holder) || view.WhyNoAgent(holder) != "")
}

// Wait is one wait for the VIPs of some nodes.
type Wait struct {
	Nodes   []string
	Cluster *snapshot.Snapshot
	// Planned names VIPs that were on the nodes. An agent can finish a move before the wait first looks.
	Planned []string
	// Skip, if set, says of a VIP that it is not to be waited for. Its error ends the wait.
	Skip func(snapshot.View, assignment.Location) (bool, error)
	// Progress, if set, is told of each stage that a VIP reaches, as a phrase whose subject is the VIP.
	Progress func(name, stage string)
	// Patience is zero for no limit.
	Patience time.Duration
}

// Run returns once each VIP has left the nodes and its clients have followed. If it fails, it says what was left.
func (w Wait) Run(ctx context.Context) (left []string, err error) {
	stages, lastMove := map[string]string{}, time.Now()
	for _, name := range w.Planned {
		stages[name] = ""
	}
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		vips, err := w.list()
		if err != nil {
			return false, err
		}
		left = nil
		for _, vip := range vips {
			_, followed := stages[vip.name]
			if !followed && !w.involves(vip) {
				continue
			}
			stage, moving := w.stageOf(vip)
			if moving {
				lastMove = time.Now()
			}
			if stage != stages[vip.name] && w.Progress != nil && (vip.MovingTo != "" || !w.has(vip.Holder)) {
				w.Progress(vip.name, stage)
			}
			stages[vip.name] = stage
			if !vip.Ready || w.has(vip.Holder) {
				left = append(left, fmt.Sprintf("the VIP of %s, which %s", vip.name, stage))
			}
		}
		if len(left) > 0 && w.Patience > 0 && time.Since(lastMove) >= w.Patience {
			return false, ErrNoProgress
		}
		return len(left) == 0, nil
	})
	slices.Sort(left)
	return left, err
}

func (w Wait) list() (vips []vip, err error) {
	for _, view := range w.Cluster.Views() {
		if view.Group == nil {
			continue
		}
		location, skip := assignment.Locate(view, time.Now(), time.Time{}), false
		if w.Skip != nil {
			skip, err = w.Skip(view, location)
			if err != nil {
				return nil, err
			}
		}
		if !skip && !w.stays(view, location) {
			vips = append(vips, vip{view.Name(), location})
		}
	}
	return vips, nil
}

// stays reports whether waiting is of no use. A pinned VIP leaves only a node that has failed.
func (w Wait) stays(view snapshot.View, at assignment.Location) bool {
	node, _ := view.Topology.Nodes.Get(at.Holder)
	return StaysOnLeader(view, at.Holder) ||
		view.Group.Pinned != "" && !view.ByAgent && w.has(at.Holder) && at.MovingTo == "" && node.Ready && !node.Silent
}

func (w Wait) has(node string) bool { return slices.Contains(w.Nodes, node) }

// involves leaves out a VIP that was on no node before the wait began.
func (w Wait) involves(vip vip) bool {
	return w.has(vip.Holder) || w.has(vip.MovingTo) ||
		w.has(vip.Former) && !vip.Ready && (vip.Holder != "" || vip.MovingTo != "")
}

func (w Wait) stageOf(vip vip) (stage string, moving bool) {
	switch {
	case vip.MovingTo != "":
		return "is moving to " + vip.MovingTo, true
	case w.has(vip.Holder):
		return "is still on " + vip.Holder, false
	case vip.Holder == "":
		return "is on no node", false
	case !vip.Ready:
		return fmt.Sprintf("is on %s, which has yet to announce it", vip.Holder), true
	}
	return "has been announced by " + vip.Holder, false
}
