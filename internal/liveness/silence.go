package liveness

import (
	"context"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// silencePoll is how often a node that is, or may be, silent is looked at.
	silencePoll = time.Second
	// A node without a heartbeat Lease can give no sign of life, so its silence ends once it would be NotReady.
	silenceWithoutHeartbeat = time.Minute
	// recentRenewal clears a node under which a Lease has expired.
	recentRenewal = 3 * time.Second
)

// inspection is one look at one node.
type inspection struct {
	*Tracker
	name                        string
	node                        *node
	now, lastRenewal, troubleAt time.Time
	lookAgain                   []time.Time
	holdsLeases                 bool
}

// overdue is a Lease that its holder should have renewed, since when it has renewed no other either.
type overdue struct {
	key     snapshot.Key
	lease   *snapshot.Lease
	expired bool
}

// Reconcile marks a node silent, and takes the mark off at a sign of life. It returns when to call it again, or zero.
// While the node renews its Leases it makes no request. Calls for one node must not overlap.
func (t *Tracker) Reconcile(ctx context.Context, name string) (time.Time, error) {
	i := &inspection{Tracker: t, name: name, now: t.Clock.Now()}
	var leases map[snapshot.Key]kubevip.Timings
	var lostLease bool
	i.node = t.with(name, func(n *node) {
		leases, lostLease, i.lastRenewal, i.troubleAt = maps.Clone(n.leases), n.lostLease, n.lastRenewal, t.apiTroubleAt
	})
	i.holdsLeases = len(leases) > 0
	err := i.listenForLife(ctx)
	if err == nil {
		err = i.listenForSilence(ctx, leases, lostLease)
	}
	if err == nil {
		err = i.listenForAgent(ctx)
	}
	if err != nil || len(i.lookAgain) == 0 {
		return time.Time{}, err
	}
	return slices.MinFunc(i.lookAgain, time.Time.Compare), nil
}

func (i *inspection) lookAgainIn(wait time.Duration) {
	i.lookAgain = append(i.lookAgain, i.now.Add(wait))
}

func (i *inspection) listenForLife(ctx context.Context) error {
	topology := i.Snapshot.Topology()
	silence, silent := topology.State.Silent[i.name]
	if !silent {
		i.node.silentAt = time.Time{}
		return nil
	}
	if i.node.silentAt.IsZero() {
		i.node.silentAt = i.now
	}
	// A node that is not Ready needs no mark, and turning Ready again is a sign of life.
	node, _ := topology.Nodes.Get(i.name)
	if node.Ready {
		heartbeat, err := i.readHeartbeat(ctx, i.name)
		givenUp := heartbeat.IsZero() && i.now.Sub(i.node.silentAt) > silenceWithoutHeartbeat
		if err != nil || heartbeat.Equal(&silence.Heartbeat) && !givenUp {
			i.lookAgainIn(silencePoll)
			return err
		}
	}
	log.FromContext(ctx).Info("Node is no longer taken for silent", "node", i.name, "ready", node.Ready)
	i.node.silentAt = time.Time{}
	i.SetSilence(i.name, nil)
	return nil
}

func (i *inspection) listenForSilence(ctx context.Context, leases map[snapshot.Key]kubevip.Timings, lost bool) error {
	suspect, expired := i.scan(leases)
	if suspect != nil {
		if settled, err := i.investigate(ctx, suspect); err != nil || !settled {
			return err
		}
	}
	if lost && i.now.Sub(i.lastRenewal) > recentRenewal {
		if err := i.markSilent(ctx, i.name, i.lastRenewal, leaseExpired); err != nil {
			return err
		}
	}
	i.with(i.name, func(n *node) { n.lostLease = n.lostLease && !lost })
	i.node.checkedUntil = i.now
	for _, key := range expired {
		i.Expired(key)
	}
	return nil
}

// scan returns the Lease that best shows the node's silence, if it is silent, and those that have newly expired.
func (i *inspection) scan(leases map[snapshot.Key]kubevip.Timings) (suspect *overdue, expired []snapshot.Key) {
	for key, timings := range leases {
		// Renewals wake nobody, so even a Lease that has been given up on is looked at again.
		i.lookAgainIn(timings.RetryPeriod)
		lease := i.Snapshot.Lease(key)
		if lease == nil || lease.Phase != snapshot.Held {
			continue
		}
		since := slices.MaxFunc([]time.Time{lease.Since, i.troubleAt}, time.Time.Compare)
		missed, expiry := since.Add(timings.RenewalWindow()), since.Add(timings.Duration)
		candidate := &overdue{key: key, lease: lease, expired: !i.now.Before(expiry)}
		switch {
		case i.now.Before(missed):
			i.lookAgain = append(i.lookAgain, missed)
			continue
		case !expiry.After(i.node.checkedUntil):
			continue
		case candidate.expired:
			expired = append(expired, key)
		default:
			i.lookAgain = append(i.lookAgain, expiry)
		}
		if i.lastRenewal.Before(since.Add(timings.RetryPeriod)) && (suspect == nil || candidate.outweighs(suspect)) {
			suspect = candidate
		}
	}
	return suspect, expired
}

func (o *overdue) outweighs(other *overdue) bool {
	if o.expired != other.expired {
		return o.expired
	}
	return o.key.String() < other.key.String()
}

// investigate marks the node if the silence is its own. It is not settled while the fault may be ours.
func (i *inspection) investigate(ctx context.Context, suspect *overdue) (settled bool, err error) {
	i.lookAgainIn(silencePoll)
	live, err := i.GetLease(ctx, suspect.key)
	if err != nil {
		return false, err
	}
	if live.ResourceVersion != suspect.lease.Object.ResourceVersion {
		if i.node.lagging == suspect.lease {
			i.NoteAPITrouble() // the watch has stopped delivering
		}
		i.node.lagging = suspect.lease
		i.lookAgainIn(kubevip.RenewalSlack)
		return false, nil
	}
	unreachable := i.isUnreachable(ctx, i.name)
	switch {
	case !i.Tracker.lastRenewal(i.name).Equal(i.lastRenewal) || !i.APITroubleAt().Equal(i.troubleAt):
		return false, nil
	case unreachable:
		return true, i.markSilent(ctx, i.name, i.lastRenewal, offNetwork)
	case suspect.expired:
		return true, i.markSilent(ctx, i.name, i.lastRenewal, leaseExpired)
	}
	return true, nil
}

// cause is why a node is taken for silent.
type cause string

const (
	offNetwork   cause = "it missed a renewal and is off the network"
	leaseExpired cause = "a Lease expired under it"
	takenOver    cause = "a standby has taken a VIP over from it"
	noAnswer     cause = "it did not answer before a failover"
)

// markSilent keeps a node from all Leases until its next sign of life, unless it has renewed one since lastRenewal.
func (t *Tracker) markSilent(ctx context.Context, name string, lastRenewal time.Time, why cause) error {
	topology := t.Snapshot.Topology()
	if node, _ := topology.Nodes.Get(name); !node.Ready || node.Silent && why != offNetwork {
		return nil
	}
	// A failover must not wait for the heartbeat. Without it, the mark lasts until that can be read.
	heartbeat, err := t.readHeartbeat(ctx, name)
	if err != nil && why != noAnswer {
		return err
	}
	t.with(name, func(n *node) {
		known := t.Snapshot.Topology().State.Silent[name]
		if !n.lastRenewal.Equal(lastRenewal) || known.Unreachable {
			return
		}
		log.FromContext(ctx).Info("Node is silent, and is passed over", "node", name, "cause", why)
		if why == leaseExpired && t.isFresh(heartbeat) {
			n.hung = new(topology.Fleet.On(name).Incarnation)
		}
		t.SetSilence(name, &record.Silence{Unreachable: why == offNetwork, Heartbeat: heartbeat})
	})
	t.WakeNode(name)
	return nil
}
