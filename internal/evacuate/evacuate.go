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
)

const pollInterval = 100 * time.Millisecond

// ErrNoProgress ends a Wait in which no VIP has been on the move for its Patience.
var ErrNoProgress = errors.New("no VIP is moving")

// VIP is one that the balancer can move.
type VIP struct {
	Name string
	assignment.Location
}

// Wait is one wait for the VIPs of some nodes.
type Wait struct {
	Nodes []string
	List  func(context.Context) ([]VIP, error)
	// Progress, if set, is told of each stage that a VIP reaches, as a phrase whose subject is the VIP.
	Progress func(vip, stage string)
	// Patience is zero for no limit.
	Patience time.Duration
}

// Run returns once each VIP has left the nodes and its clients have followed. If it fails, it says what was left.
func (w Wait) Run(ctx context.Context) (left []string, err error) {
	stages, lastMove := map[string]string{}, time.Now()
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		vips, err := w.List(ctx)
		if err != nil {
			return false, err
		}
		left = nil
		for _, vip := range vips {
			_, followed := stages[vip.Name]
			if !followed && !w.involves(vip) {
				continue
			}
			stage, moving := w.stageOf(vip)
			if moving {
				lastMove = time.Now()
			}
			if stage != stages[vip.Name] && w.Progress != nil && (vip.MovingTo != "" || !w.has(vip.Holder)) {
				w.Progress(vip.Name, stage)
			}
			if stages[vip.Name] = stage; !vip.Ready || w.has(vip.Holder) {
				left = append(left, fmt.Sprintf("the VIP of %s, which %s", vip.Name, stage))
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

func (w Wait) has(node string) bool { return slices.Contains(w.Nodes, node) }

// involves leaves out a VIP that was on no node before the wait began.
func (w Wait) involves(vip VIP) bool {
	return w.has(vip.Holder) || w.has(vip.MovingTo) ||
		w.has(vip.Former) && !vip.Ready && (vip.Holder != "" || vip.MovingTo != "")
}

func (w Wait) stageOf(vip VIP) (stage string, moving bool) {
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
