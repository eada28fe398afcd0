package liveness

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// silencePoll is how often a node that is, or may be, silent is looked at.
	silencePoll = time.Second
	// recentRenewal clears a node under which a Lease has expired.
	recentRenewal = 3 * time.Second
)

// inspection is one look at one node.
type inspection struct {
	*Tracker
	name           string
	node           *node
	now, troubleAt time.Time
	lookAgain      []time.Time
	// leases, renewals, lostIn and marked are as they were at the start.
	leases   map[snapshot.Key]kubevip.Timings
	renewals map[string]time.Time
	lostIn   sets.Set[string]
	marked   bool
	// verified is set once the API server has confirmed a missed renewal, and probed once unreachable is known.
	verified, probed, unreachable bool
	// probedAt is when that probe began. answers has the node's own, and then those of the witnesses.
	probedAt  time.Time
	witnesses []string
	answers   []bool
}

// inquiry is how far the node's silence has been looked into in one namespace.
type inquiry struct {
	// lagging is a reading of a Lease that the API server has been found to be ahead of, since laggingAt.
	lagging   *snapshot.Lease
	laggingAt time.Time
	// checkedUntil is the time up to which expiries have been dealt with.
	checkedUntil time.Time
}

// arrears are the Leases of one namespace that their holder should have renewed.
type arrears struct {
	// suspect best shows the node's silence. Since it was due, the node has renewed no other there either.
	suspect *overdue
	// expired are those that have newly run out.
	expired []snapshot.Key
}

type overdue struct {
	key     snapshot.Key
	lease   *snapshot.Lease
	expired bool
}

// Reconcile marks a node silent, and takes the mark off at a sign of life. It returns when to call it again, or zero.
// While the node renews its Leases it makes no request. Calls for one node must not overlap.
func (t *Tracker) Reconcile(ctx context.Context, name string) (_ time.Time, err error) {
	i := &inspection{Tracker: t, name: name, node: t.with(name, func(*node) {})}
	i.greet(ctx)
	if t.Leading() {
		t.with(name, func(n *node) {
			i.leases, i.renewals, i.lostIn = maps.Clone(n.leases), maps.Clone(n.renewals), n.lostIn.Clone()
			i.now, i.troubleAt, i.marked = t.Clock.Now(), t.apiTroubleAt, len(n.marks) > 0
		})
		err = i.listenForLife(ctx)
		if err == nil {
			err = i.listenForSilence(ctx)
		}
		if err == nil {
			err = i.listenForAgent(ctx)
		}
		if err == nil {
			err = i.withdrawPodsIfDead(ctx)
		}
	}
	if err != nil || len(i.lookAgain) == 0 {
		return time.Time{}, err
	}
	return slices.MinFunc(i.lookAgain, time.Time.Compare), nil
}

func (i *inspection) lookAgainIn(wait time.Duration) {
	i.lookAgain = append(i.lookAgain, i.now.Add(wait))
}

func (i *inspection) listenForSilence(ctx context.Context) error {
	byNamespace, inquiries := i.scan(), map[string]inquiry{}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		found, q := byNamespace[namespace], i.node.inquiries[namespace]
		settled, err := i.investigate(ctx, found.suspect, &q)
		if err == nil && settled && i.lostIn.Has(namespace) {
			if i.now.Sub(i.renewals[namespace]) > recentRenewal {
				err = i.markSilent(ctx, i.name, finding{leaseExpired, namespace, i.now})
			}
			i.with(i.name, func(n *node) { n.lostIn.Delete(namespace) })
		}
		if err != nil {
			return err
		}
		if settled {
			q.checkedUntil = i.now
			for _, key := range found.expired {
				i.Expired(key)
			}
		}
		inquiries[namespace] = q
	}
	i.node.inquiries = inquiries
	return nil
}

// scan returns the arrears of each namespace in which the node has missed a renewal or lost a Lease.
func (i *inspection) scan() map[string]arrears {
	byNamespace := map[string]arrears{}
	for namespace := range i.lostIn {
		byNamespace[namespace] = arrears{}
	}
	for key, timings := range i.leases {
		// Renewals wake nobody, so even a Lease that has been given up on is looked at again.
		i.lookAgainIn(timings.RetryPeriod)
		lease := i.Snapshot.Lease(key)
		if lease == nil || lease.Phase != snapshot.Held {
			continue
		}
		since := later(lease.Since, i.troubleAt)
		missed, expiry := since.Add(timings.RenewalWindow()), since.Add(timings.Duration)
		if i.now.Before(missed) {
			i.lookAgain = append(i.lookAgain, missed)
			continue
		}
		found, candidate := byNamespace[key.Namespace], &overdue{key: key, lease: lease, expired: !i.now.Before(expiry)}
		switch {
		case !expiry.After(i.node.inquiries[key.Namespace].checkedUntil):
			candidate = nil
		case candidate.expired:
			found.expired = append(found.expired, key)
		default:
			i.lookAgain = append(i.lookAgain, expiry)
		}
		if i.renewals[key.Namespace].Before(since.Add(timings.RetryPeriod)) && candidate.outweighs(found.suspect) {
			found.suspect = candidate
		}
		byNamespace[key.Namespace] = found
	}
	return byNamespace
}

func (o *overdue) outweighs(other *overdue) bool {
	switch {
	case o == nil || other == nil:
		return o != nil
	case o.expired != other.expired:
		return o.expired
	}
	return o.key.Name < other.key.Name
}

// investigate marks the node if the silence is its own. It is not settled while the fault may be ours.
func (i *inspection) investigate(ctx context.Context, suspect *overdue, q *inquiry) (settled bool, err error) {
	if suspect == nil {
		return true, nil
	}
	i.lookAgainIn(silencePoll)
	namespace := suspect.key.Namespace
	known := i.Snapshot.Presence(namespace, i.name) == snapshot.Unreachable
	// A node with Leases in a thousand namespaces must not cost a thousand requests a second.
	if !suspect.expired && i.verified && (known || i.probed && !i.unreachable) {
		return true, nil
	}
	live, err := i.GetLease(ctx, suspect.key)
	if err != nil {
		return false, err
	}
	if cached := suspect.lease.Object; live.ResourceVersion != cached.ResourceVersion &&
		!live.Spec.RenewTime.Equal(cached.Spec.RenewTime) {
		if q.lagging != suspect.lease {
			q.lagging, q.laggingAt = suspect.lease, i.now
		} else if i.now.Sub(q.laggingAt) >= kubevip.RenewalSlack {
			i.NoteAPITrouble() // the watch has stopped delivering
		}
		i.lookAgainIn(kubevip.RenewalSlack)
		return false, nil
	}
	i.verified = true
	switch unreachable := !known && i.isUnreachable(ctx); {
	case !i.APITroubleAt().Equal(i.troubleAt) || i.lastRenewal(namespace, i.name).After(i.now):
		return false, nil
	case unreachable:
		return true, i.markSilent(ctx, i.name, finding{offNetwork, namespace, i.now})
	case suspect.expired:
		return true, i.markSilent(ctx, i.name, finding{leaseExpired, namespace, i.now})
	}
	return true, nil
}
