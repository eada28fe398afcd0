package agent

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	writeTimeout = 1500 * time.Millisecond
	// writeRetry counts from the start of the attempt that failed, and doubles with each failure in a row.
	writeRetry = 500 * time.Millisecond
	// writeSpacing gathers the changes of a mass move into few writes.
	writeSpacing = 20 * time.Millisecond
)

// heartbeat is what the agent's Lease should say.
type heartbeat struct {
	report string
	period time.Duration
}

// reporter writes the agent's Lease. It writes without reading first, since two agents share it during an upgrade.
type reporter struct {
	api             *apiClient
	namespace, node string
	log             logr.Logger
	// hasPods is whether the Lease had record.HasPodsLabel after the last write.
	hasPods bool
}

// run writes each change at once, and the latest again at its period. It passes on the result of each attempt.
func (r *reporter) run(ctx context.Context, changes <-chan heartbeat, attempted func(error)) {
	failures := failureLog{log: r.log, what: "Renewing the agent's Lease"}
	var latest heartbeat
	var due <-chan time.Time
	retry := writeRetry / 2
	for {
		select {
		case <-ctx.Done():
			return
		case latest = <-changes:
		case <-due:
			select {
			case latest = <-changes:
			default:
			}
		}
		started, promised := time.Now(), r.periodOf(latest)
		err := r.write(ctx, latest)
		if ctx.Err() != nil {
			return
		}
		failures.note(err)
		attempted(err)
		// The write may have shown that the period has changed.
		next := min(promised, r.periodOf(latest))
		// An API server that is struggling must not get more from every node than it does at rest.
		retry = min(2*retry, next)
		if err != nil {
			next = min(wait.Jitter(retry, 0.25), next)
		} else {
			retry = writeRetry / 2
		}
		due = time.After(next - time.Since(started))
		time.Sleep(writeSpacing - time.Since(started))
	}
}

func (r *reporter) periodOf(beat heartbeat) time.Duration {
	if r.hasPods {
		return record.HeartbeatPeriod
	}
	return beat.period
}

func (r *reporter) write(ctx context.Context, beat heartbeat) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	body, err := json.Marshal(coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Name: r.node, Annotations: map[string]string{record.ReportKey: beat.report}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &r.node,
			LeaseDurationSeconds: new(int32(record.MissedHeartbeats * r.periodOf(beat) / time.Second)),
			RenewTime:            new(metav1.NowMicro()),
		},
	})
	if err != nil {
		return err
	}
	var stored coordinationv1.Lease
	err = r.api.leases.Patch(types.MergePatchType).Namespace(r.namespace).Resource("leases").Name(r.node).
		Timeout(writeTimeout).MaxRetries(0).Body(body).Do(ctx).Into(&stored)
	if err == nil {
		r.hasPods = stored.Labels[record.HasPodsLabel] != ""
	}
	if apierrors.IsNotFound(err) {
		err = r.api.leases.Post().Namespace(r.namespace).Resource("leases").SetHeader("Content-Type", "application/json").
			Timeout(writeTimeout).MaxRetries(0).Body(body).Do(ctx).Error()
	}
	// The address may be shared by several API servers, of which a new connection finds one that lives.
	if errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err) {
		r.api.abortConnections()
	}
	return err
}
