package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Failback has the balancer make a return that it is holding back, and waits until the VIP is on its preferred node.
func (l *Live) Failback(ctx context.Context, key snapshot.Key, timeout time.Duration, out io.Writer) error {
	if _, _, err := l.find(ctx, key); err != nil {
		return err
	}
	waiting, cancel := WithTimeout(ctx, timeout)
	defer cancel()
	var current move.Step
	leaving := "" // the holder, once the return has been asked for
	err := Poll(waiting, func() (bool, error) {
		view, service, found := viewOf(l.Snapshot, key)
		if !found {
			return false, fmt.Errorf("the Service %s has been deleted, or is no LoadBalancer", key)
		}
		current = l.outlook(l.Snapshot).next(view, service)
		at := Locate(view)
		state, holder := current.State, at.Holder
		switch held := state == move.FailbackHeld || state == move.Returning; {
		case at.ByAgent && !at.Ready && leaving != "" && holder != leaving:
			current.Reason = "is on " + holder + ", which has yet to announce it"
			return false, nil
		case state.IsAtRest() && leaving != "" && holder != leaving:
			report.Line(out, "The VIP of %s has moved from %s to %s.", key, leaving, holder)
			return true, nil
		case state == move.Moved && leaving == "":
			return false, report.Refuse("the VIP of %s %s. To end that, run: %s", key, current.Reason, UndoCommand(key))
		case state.IsAtRest() && leaving == "":
			report.Line(out, "There is nothing to fail back: the VIP of %s %s.", key, current.Reason)
			return true, nil
		case held && view.Group.Guest:
			return false, report.Refuse("the VIP of %s is not its to move: %s", key, view.Group.Pinned)
		case held && leaving == "":
			leaving = holder
			report.Line(out, "Returning the VIP of %s from %s to %s.", key, leaving, view.Group.Decision.Preferred)
			return false, l.unsettle(waiting, LeadOf(l.Snapshot, view))
		case held || state == move.Moving || (state == move.Unheld || state == move.TwoNodes) && leaving != "":
			return false, nil
		}
		return false, report.Refuse("the VIP of %s %s", key, current.Reason)
	})
	if err != nil && waiting.Err() != nil {
		return report.Refuse("stopped waiting: the VIP of %s %s", key, current.Reason)
	}
	return err
}

// unsettle erases the record that the VIP was rightly on its holder, which is all that makes its move a failback.
// The balancer then hands it over at once.
func (l *Live) unsettle(ctx context.Context, view snapshot.View) error {
	if !assignment.KeepsFailback(view) {
		return l.unsettleLease(ctx, view.Key)
	}
	next := assignment.Record(view)
	next.Settled = record.Settled{}
	return l.patchAssignment(ctx, view.Assignment, assignment.WithFailback(view.Assignment, next))
}

func (l *Live) patchAssignment(ctx context.Context, before, after *v1alpha1.VIPAssignment) error {
	patch, err := client.MergeFrom(before).Data(after)
	if err == nil {
		err = l.Client.Discovery().RESTClient().Patch(types.MergePatchType).
			AbsPath("/apis", v1alpha1.GroupVersion.String(), "vipassignments", before.Name).Body(patch).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("writing VIPAssignment %s: %w", before.Name, err)
	}
	return nil
}

func (l *Live) unsettleLease(ctx context.Context, key snapshot.Key) error {
	leases := l.Client.CoordinationV1().Leases(key.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, err := leases.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		after, next := before.DeepCopy(), record.Read(before)
		next.Settled = record.Settled{}
		if next.Version.IsLater() {
			return errors.New("a later release has written it")
		}
		metav1.SetMetaDataAnnotation(&after.ObjectMeta, record.Key, next.Encode())
		patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
		if err != nil {
			return err
		}
		_, err = leases.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("writing Lease %s: %w", key, err)
	}
	return nil
}

// WithTimeout is context.WithTimeout, but takes zero to mean no limit, as kubectl does.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
