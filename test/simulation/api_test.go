package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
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
	assignments      map[string]*v1alpha1.VIPAssignment
	objects          map[objectKey]client.Object
	feeds            []*feed

	// The rest concerns the product's processes.
	refusesAssignments, refusesLeases int
	// requests leaves out heartbeats.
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

// kind is one that the product watches.
type kind int

const (
	nodeKind kind = iota
	podKind
	serviceKind
	sliceKind
	leaseKind
	assignmentKind
	kinds
)

type objectKey struct {
	kind            kind
	namespace, name string
}

// put stores an object that only the schedule writes, or one that has passed its precondition.
func (a *api) put(kind kind, object client.Object) {
	a.version++
	object.SetResourceVersion(strconv.Itoa(a.version))
	a.objects[objectKey{kind, object.GetNamespace(), object.GetName()}] = object
	for _, f := range a.feeds {
		f.send(kind, object, false)
	}
}

func (a *api) putLease(lease *coordinationv1.Lease) {
	key := client.ObjectKeyFromObject(lease)
	a.leases[key] = lease
	if key.Namespace != corev1.NamespaceNodeLease {
		a.put(leaseKind, lease)
	}
	if key == heartbeatKey {
		a.synced((*agent).sendBeat)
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
	a.putLease(lease)
	return nil
}

// writeAssignment creates, replaces or deletes one.
func (a *api) writeAssignment(before, after *v1alpha1.VIPAssignment) error {
	written := cmp.Or(after, before)
	stored := a.assignments[written.Name]
	if cmp.Or(stored, &v1alpha1.VIPAssignment{}).ResourceVersion != written.ResourceVersion {
		return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("vipassignments").GroupResource(), "", nil)
	}
	if after == nil {
		// No Service of a schedule goes, but a balancer whose watch is behind may not know of a new one.
		if a.vipOf(stored).index < len(a.nodes) || len(a.unattended) == 0 {
			a.violate("lost assignment", "%s was deleted", stored.Name)
		}
		a.deleteAssignment(stored)
		return nil
	}
	if stored == nil {
		after.UID = types.UID(fmt.Sprintf("%08d", a.version))
	}
	a.vipOf(after).checkAssignment(stored, after)
	a.putAssignment(after)
	return nil
}

func (w *world) vipOf(assignment *v1alpha1.VIPAssignment) *vip {
	return w.vipAt(netip.MustParseAddr(assignment.Name))
}

func (a *api) putAssignment(assignment *v1alpha1.VIPAssignment) {
	v, spec := a.vipOf(assignment), &assignment.Spec
	if a.tracing {
		a.logf("%s is assigned to %q by %s, with the candidates %v, in term %s, %s", v.name, spec.Holder,
			spec.AnnouncedBy, spec.Candidates, assignment.Term(), assignment.Status.Conditions[0].Reason)
	}
	if before := a.assignments[assignment.Name]; before == nil || before.Term() != assignment.Term() {
		v.epochs++
	}
	a.assignments[assignment.Name], v.stored = assignment, append(v.stored, storedAssignment{assignment, a.now})
	a.put(assignmentKind, assignment)
	a.synced(func(agent *agent) { agent.sendAssignment(assignment, false) })
	v.account()
}

func (a *api) deleteAssignment(assignment *v1alpha1.VIPAssignment) {
	delete(a.assignments, assignment.Name)
	delete(a.objects, objectKey{kind: assignmentKind, name: assignment.Name})
	for _, f := range a.feeds {
		f.send(assignmentKind, assignment, true)
	}
	a.synced(func(agent *agent) { agent.sendAssignment(assignment, true) })
	a.vipOf(assignment).account()
}

// stream is one watch. Its events arrive in order, but streams overtake each other.
type stream struct {
	*world
	blocked func() bool
	lag     *time.Duration
	closed  bool
	backlog []delivery
}

type delivery struct {
	due time.Duration
	do  func()
}

func (s *stream) send(do func()) {
	s.backlog = append(s.backlog, delivery{s.now + s.latency(), do})
	if len(s.backlog) == 1 {
		s.deliver()
	}
}

func (s *stream) deliver() {
	for !s.closed && len(s.backlog) > 0 {
		next := s.backlog[0]
		if wait := next.due + *s.lag - s.now; wait > 0 {
			s.after(wait, s.deliver)
			return
		}
		if s.blocked() {
			s.atNextFault(s.deliver)
			return
		}
		next.do()
		s.backlog = slices.Delete(s.backlog, 0, 1)
	}
}

// feed is the watches of one of a replica's processes.
type feed struct {
	*replica
	streams [kinds]stream
	closed  bool
	// receive takes each event that arrives.
	receive func(change)
}

type change struct {
	object  client.Object
	deleted bool
}

func (c change) applyTo(cache informers.Feed) {
	if c.deleted {
		cache.Remove(c.object)
	} else {
		cache.Apply(c.object)
	}
}

func (r *replica) openFeed(receive func(change)) *feed {
	f := &feed{replica: r, receive: receive}
	for kind := range f.streams {
		f.streams[kind] = stream{world: r.world, lag: &r.cacheLag, blocked: func() bool {
			return r.api.linkFrom(r.node) != up || r.brokenWatches[kind] > 0
		}}
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.api.objects), func(a, b objectKey) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	}) {
		receive(change{object: r.api.objects[key]})
	}
	r.api.feeds = append(r.api.feeds, f)
	return f
}

func (f *feed) close() {
	f.closed = true
	for kind := range f.streams {
		f.streams[kind].closed = true
	}
	f.api.feeds = slices.DeleteFunc(slices.Clone(f.api.feeds), func(other *feed) bool { return other == f })
}

func (f *feed) send(kind kind, object client.Object, deleted bool) {
	f.streams[kind].send(func() { f.receive(change{object, deleted}) })
}
