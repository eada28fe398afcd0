package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	informers "github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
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

// writeAssignment creates or replaces one. No Service of a schedule goes, so none may be deleted.
func (a *api) writeAssignment(before, after *v1alpha1.VIPAssignment) error {
	if after == nil {
		a.violate("lost assignment", "%s was deleted", before.Name)
		return nil
	}
	if stored := a.assignment(after.Name); stored.ResourceVersion != after.ResourceVersion {
		return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("vipassignments").GroupResource(), after.Name, nil)
	}
	a.put(after)
	return nil
}

func (a *api) assignment(name string) *v1alpha1.VIPAssignment {
	stored, _ := a.objects["*v1alpha1.VIPAssignment/"+name].(*v1alpha1.VIPAssignment)
	return cmp.Or(stored, &v1alpha1.VIPAssignment{})
}

// feed is one process's watches. Each kind arrives in order, but kinds overtake each other.
type feed struct {
	*replica
	informers informers.Feed
	closed    bool
	backlog   map[string][]delivery
}

type delivery struct {
	sent, latency time.Duration
	object        client.Object
}

func (r *replica) openFeed(cluster *snapshot.Snapshot) *feed {
	f := &feed{replica: r, informers: informers.New(cluster), backlog: map[string][]delivery{}}
	for _, key := range slices.Sorted(maps.Keys(r.api.objects)) {
		f.informers.Apply(r.api.objects[key])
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
		f.informers.Apply(next.object)
	}
}
