package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/evacuate"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// balancerPatience is long enough for a balancer to restart, and for one that runs to begin a move.
const balancerPatience = 20 * time.Second

// moveVIPs returns once every VIP that can leave the nodes has been announced from its new one.
func (r *Run) moveVIPs(ctx context.Context, planned []string) error {
	if r.AllowStranded && r.live.BalancerProblem() != "" {
		return nil
	}
	marked := func() (bool, error) { return !slices.ContainsFunc(r.nodes, r.unmarked), nil }
	if err := inspect.Poll(ctx, marked); err != nil {
		return r.stopped(ctx, []string{"the evacuation mark to show"})
	}
	left, err := evacuate.Wait{
		Nodes: r.nodes, Planned: planned, Cluster: r.live.Snapshot, Skip: r.cannotMove, Patience: balancerPatience,
		Progress: func(vip, stage string) { r.say("The VIP of %s %s.", vip, stage) },
	}.Run(ctx)
	switch problem := r.live.BalancerProblem(); {
	case err != nil && ctx.Err() != nil:
		return r.stopped(ctx, left)
	case !errors.Is(err, evacuate.ErrNoProgress):
		return err
	case problem != "":
		return report.Refuse("%s, so the VIPs are not moving", problem)
	}
	why := fmt.Sprintf("no balancer has made a move for %s; check that one is running.", balancerPatience)
	return &report.Refusal{Reasons: append([]string{why + " Still waiting for:"}, left...)}
}

func (r *Run) unmarked(name string) bool {
	node, exists := r.live.Topology().Nodes.Get(name)
	return exists && !node.Evacuating
}

// cannotMove refuses if a VIP has come to have nowhere to go.
func (r *Run) cannotMove(view snapshot.View, at assignment.Location) (bool, error) {
	name := view.Name()
	view = inspect.LeadOf(r.live.Snapshot, view)
	stranded := isStranded(view) || evacuate.StaysOnLeader(view, at.Holder)
	if stranded && r.drains(at.Holder) && !r.AllowStranded {
		return true, report.Refuse("%s", strandedObstacle([]string{name}))
	}
	return stranded || at.MovingTo == "" && r.drains(at.Holder) && whyItStays(view, at.Holder) != "", nil
}
