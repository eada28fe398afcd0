package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// link is what becomes of a request.
type link int

const (
	up link = iota
	hangs
	refused
)

// api stores objects, enforces resourceVersions, and feeds the product's caches.
type api struct {
	*world
	stalls, refusals int
	version          int
	leases           map[snapshot.Key]*coordinationv1.Lease
	objects          map[string]client.Object
	feeds            []*feed

	// The rest concerns the product's processes.
	requests      int
	leader        *process
	leaderRenewed time.Duration
	onWrite       func(*replica)
	coroutines    []func()
}

func (a *api) linkFrom(n *node) link {
	switch {
	case n.dead > 0 || n.cutOff > 0 || a.stalls > 0:
		return hangs
	case a.refusals > 0:
		return refused
	}
	return up
}

// put stores an object that only the schedule writes, or a Lease that has passed its precondition.
func (a *api) put(object client.Object) {
	a.version++
	object.SetResourceVersion(strconv.Itoa(a.version))
	key := client.ObjectKeyFromObject(object)
	if lease, isLease := object.(*coordinationv1.Lease); isLease {
		if a.leases[key] = lease; key.Namespace == "kube-node-lease" {
			return
		}
	}
	kind := fmt.Sprintf("%T", object)
	a.objects[kind+key.String()] = object
	for _, f := range a.feeds {
		f.send(kind, object)
	}
}

// writeLease creates a Lease that has no resourceVersion, and otherwise replaces that version.
func (a *api) writeLease(lease *coordinationv1.Lease) error {
	resource := coordinationv1.Resource("leases")
	switch stored := a.leases[client.ObjectKeyFromObject(lease)]; {
	case stored == nil:
		lease.UID = types.UID(strconv.Itoa(a.version))
	case lease.ResourceVersion == "":
		return apierrors.NewAlreadyExists(resource, lease.Name)
	case lease.ResourceVersion != stored.ResourceVersion:
		return apierrors.NewConflict(resource, lease.Name, nil)
	}
	a.put(lease)
	return nil
}

// feed is one process's watches. Each kind arrives in order, but kinds overtake each other.
type feed struct {
	*replica
	cluster *snapshot.Cluster
	closed  bool
	backlog map[string][]delivery
}

type delivery struct {
	sent, latency time.Duration
	object        client.Object
}

func (r *replica) openFeed() *feed {
	f := &feed{replica: r, cluster: snapshot.New(r.node.clock, productNamespace), backlog: map[string][]delivery{}}
	for _, key := range slices.Sorted(maps.Keys(r.api.objects)) {
		f.cluster.Apply(r.api.objects[key])
	}
	r.api.feeds = append(r.api.feeds, f)
	return f
}

func (f *feed) close() {
	f.closed = true
	f.api.feeds = slices.DeleteFunc(slices.Clone(f.api.feeds), func(other *feed) bool { return other == f })
}

func (f *feed) send(kind string, object client.Object) {
	f.backlog[kind] = append(f.backlog[kind], delivery{sent: f.now, latency: f.latency(), object: object})
	if len(f.backlog[kind]) == 1 {
		f.deliver(kind)
	}
}

func (f *feed) deliver(kind string) {
	for !f.closed && len(f.backlog[kind]) > 0 {
		next := f.backlog[kind][0]
		wait := next.sent + next.latency + f.cacheLag - f.now
		if wait <= 0 && (f.api.linkFrom(f.node) != up || f.brokenWatches[kind] > 0) {
			wait = hangPoll
		}
		if wait > 0 {
			f.after(wait, func() { f.deliver(kind) })
			return
		}
		f.backlog[kind] = f.backlog[kind][1:]
		f.cluster.Apply(next.object)
	}
}
