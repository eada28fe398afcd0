package inspect

import (
	"context"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Failback has the balancer make a return that it is holding back, and waits until the VIP is on its preferred node.
func (l *Live) Failback(ctx context.Context, key snapshot.Key, timeout time.Duration, out io.Writer) error {
	view, _, err := l.find(ctx, key)
	if err != nil {
		return err
	}
	waiting, cancel := WithTimeout(ctx, timeout)
	defer cancel()
	var current outlook
	leaving := "" // the holder, once the return has been asked for
	err = Poll(waiting, func() (bool, error) {
		view, service, found := viewOf([]snapshot.View{l.View(view.Key)}, key)
		if !found {
			return false, fmt.Errorf("the Service %s has been deleted, or has changed its Lease", key)
		}
		now := time.Now()
		current = outlookOf(view, service, l.BalancerProblem(), now)
		switch state := current.state; {
		case (state == Placed || state == Fallback) && Holder(view, now) != leaving:
			report.Line(out, "The VIP of %s %s.", key, current.next)
			return true, nil
		case (state == FailbackHeld || state == Returning) && leaving == "":
			leaving = Holder(view, now)
			report.Line(out, "Returning the VIP of %s from %s to %s.", key, leaving, view.Group.Decision.Preferred)
			return false, l.unsettle(waiting, view.Key)
		case state == Moving || state == FailbackHeld || state == Returning || state == Unheld && leaving != "":
			return false, nil
		}
		return false, report.Refuse("the VIP of %s %s", key, current.next)
	})
	if err != nil && waiting.Err() != nil {
		return report.Refuse("stopped waiting: the VIP of %s %s", key, current.next)
	}
	return err
}

// unsettle erases the record that the VIP was rightly on its holder, which is all that makes its move a failback.
// The balancer then hands it over at once.
func (l *Live) unsettle(ctx context.Context, key snapshot.Key) error {
	leases := l.Client.CoordinationV1().Leases(key.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, err := leases.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		after, next := before.DeepCopy(), record.Read(before)
		next.Settled = record.Settled{}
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
