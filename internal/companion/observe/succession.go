package observe

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// successorKey is an annotation on the sync's Lease. A leader that fails sets it to successorWanted, and a standby
	// that can reach every target replaces that with its own identity.
	successorKey    = "kube-vip-balancer.io/successor"
	successorWanted = "wanted"

	// offerLifetime is how long after its request a leader trusts the answer. It outlasts an attempt that times out.
	offerLifetime = 2 * time.Minute
	// restAfterHandover is how long a former leader makes no offer. A target that answers every probe and refuses
	// every write would otherwise have the replicas swap the Lease without pause.
	restAfterHandover = 30 * time.Second
)

// succession passes the Lease from a leader that fails to a standby that can reach the targets. If no standby can,
// the leader stays, and so keeps what it remembers and goes on serving any target that works.
type succession struct {
	leases         coordinationclient.LeaseInterface
	name, identity string
	// probe returns nil if this replica can reach every target.
	probe func(context.Context) error

	askedAt, handedOverAt time.Time
}

// find is for a leader that has just failed. It asks for a successor, or returns the one that has answered.
func (s *succession) find(ctx context.Context) (successor string) {
	answer, err := s.read(ctx)
	isStale := answer == "" || time.Since(s.askedAt) > offerLifetime
	if err == nil && isStale {
		answer = successorWanted
		err = s.updateHeld(ctx, func(lease *coordinationv1.Lease) {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, successorKey, successorWanted)
		})
		if err == nil {
			s.askedAt = time.Now()
		}
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot ask a standby to take over")
		return ""
	}
	if answer == successorWanted {
		return ""
	}
	return answer
}

// handOver gives the Lease to the successor, or frees it if there is none. If the successor has died since its offer,
// the Lease runs out as that of any dead leader does.
func (s *succession) handOver(ctx context.Context, successor string) error {
	s.askedAt = time.Time{}
	if successor != "" {
		s.handedOverAt = time.Now()
		log.FromContext(ctx).Info("Handing over to a standby that can reach every target", "successor", successor)
	}
	ctx, cancel := context.WithTimeout(ctx, renewDeadline)
	defer cancel()
	return client.IgnoreNotFound(s.updateHeld(ctx, func(lease *coordinationv1.Lease) {
		now := metav1.NowMicro()
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime, lease.Spec.RenewTime = &successor, &now, &now
		delete(lease.Annotations, successorKey)
	}))
}

// standBy answers the leader's requests until ctx ends. It contacts the targets only while a request is open.
func (s *succession) standBy(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.offer(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot take over from the leader")
		}
	}, retryPeriod)
}

func (s *succession) offer(ctx context.Context) error {
	if time.Since(s.handedOverAt) < restAfterHandover {
		return nil
	}
	request, err := s.read(ctx)
	if err != nil || request != successorWanted {
		return client.IgnoreNotFound(err)
	}
	if err := s.probe(ctx); err != nil {
		return err
	}
	return s.update(ctx, func(lease *coordinationv1.Lease) bool {
		isOpen := lease.Annotations[successorKey] == successorWanted
		if isOpen {
			lease.Annotations[successorKey] = s.identity
		}
		return isOpen
	})
}

// read returns the value of successorKey.
func (s *succession) read(ctx context.Context) (string, error) {
	lease, err := s.leases.Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return lease.Annotations[successorKey], nil
}

// updateHeld edits the Lease, unless it is another replica's.
func (s *succession) updateHeld(ctx context.Context, edit func(*coordinationv1.Lease)) error {
	return s.update(ctx, func(lease *coordinationv1.Lease) bool {
		isHeld := ptr.Deref(lease.Spec.HolderIdentity, "") == s.identity
		if isHeld {
			edit(lease)
		}
		return isHeld
	})
}

func (s *succession) update(ctx context.Context, edit func(*coordinationv1.Lease) (changed bool)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := s.leases.Get(ctx, s.name, metav1.GetOptions{})
		if err != nil || !edit(lease) {
			return err
		}
		_, err = s.leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}
