package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
)

// Release ends every VIPAssignment that the agents announce. It needs no balancer, and refuses to act beside one.
func (l *Live) Release(ctx context.Context, out io.Writer) error {
	// One that has just been scaled down takes a moment to go.
	hasGone := func(context.Context) (bool, error) { return l.BalancerProblem() != "", nil }
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*leaderSilence, true, hasGone) != nil {
		return report.Refuse("a balancer is running, and would give the VIPs to the agents again. Stop it first: "+
			"kubectl -n %s scale deployment kube-vip-balancer --replicas=0", l.StateKey().Namespace)
	}
	var released int
	var failures error
	for _, name := range l.AssignmentNames() {
		stored := l.Assignment(name)
		if stored == nil || stored.Spec.AnnouncedBy != v1alpha1.Agent {
			continue
		}
		if err := l.patchAssignment(ctx, stored, assignment.End(stored)); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		released++
	}
	_, err := fmt.Fprintf(out, "VIPs left to kube-vip: %d. A balancer that starts gives them back to the agents.\n",
		released)
	return errors.Join(failures, err)
}
