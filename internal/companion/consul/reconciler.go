package consul

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

// batchKeys is how many objects are compared between two looks at the clock.
const batchKeys = 4 * entriesPerTransaction

// reconciler keeps the entries of one kind of object in step. Services have one of their own, so that no number of
// pods can hold up a VIP's move.
type reconciler struct {
	kind    string
	backlog *observe.Backlog
	keys    func() []observe.Key
	// want returns an object, or nil if it is not to be registered, and what it should have in the catalog.
	want   func(ctx context.Context, key observe.Key, registered entries, p problems) (client.Object, entries)
	owners *owners
	events events.EventRecorder
	writes *prometheus.CounterVec
	size   prometheus.Gauge

	registered map[observe.Key]entries
	warned     notice.Tracker[warning]
}

// run compares everything at once and at every resync, and in between whatever changes.
func (r *reconciler) run(ctx context.Context, c catalog, resync time.Duration) error {
	defer r.size.Set(0)
	read := func() error { return r.readBack(ctx, c) }
	write := func(keys []observe.Key) error { return r.reconcile(ctx, c, keys) }
	return r.backlog.Run(ctx, resync, batchKeys, read, read, write)
}

func (r *reconciler) readBack(ctx context.Context, c catalog) (err error) {
	r.registered, err = c.read(ctx, r.kind)
	if err != nil {
		return fmt.Errorf("reading the catalog: %w", err)
	}
	r.backlog.AddAll(r.keys())
	count := 0
	for key, found := range r.registered {
		r.backlog.Add(key)
		count += len(found)
		r.owners.renew(key.Namespace, found)
	}
	r.size.Set(float64(count))
	r.owners.forget()
	// An object with a warning and no entry may have gone while Consul was away.
	r.backlog.AddAll(r.warned.Objects())
	return nil
}

func (r *reconciler) reconcile(ctx context.Context, c catalog, keys []observe.Key) error {
	var renames, changes []*change
	objects, found := map[observe.Key]client.Object{}, map[observe.Key]problems{}
	for _, key := range keys {
		var wanted entries
		found[key] = problems{}
		objects[key], wanted = r.want(ctx, key, r.registered[key], found[key])
		if err := r.owners.admit(ctx, c, key.Namespace, r.registered[key], wanted, found[key]); err != nil {
			return fmt.Errorf("asking who has a name: %w", err)
		}
		first, then := differences(key, r.registered[key], wanted)
		renames, changes = append(renames, first...), append(changes, then...)
	}
	if err := cmp.Or(c.write(ctx, renames), c.write(ctx, changes)); err != nil {
		return fmt.Errorf("writing the catalog: %w", err)
	}
	for _, ch := range append(renames, changes...) {
		r.record(ch, found[ch.object])
	}
	for _, key := range keys {
		r.warn(ctx, key, objects[key], found[key])
	}
	return nil
}

// differences puts removals last, so that a service which moves to other entries is never without any. Consul renames
// no entry, so renames has the removals that must be complete before the rest begins.
func differences(key observe.Key, registered, wanted entries) (renames, changes []*change) {
	for id, e := range wanted {
		was, exists := registered[id]
		if exists && was.name != e.name {
			renames = append(renames, &change{object: key, entry: was, remove: true})
		} else if exists {
			e.id = was.id
		}
		if !e.equal(was) {
			changes = append(changes, &change{object: key, entry: e})
		}
	}
	for id, e := range registered {
		if _, kept := wanted[id]; !kept {
			changes = append(changes, &change{object: key, entry: e, remove: true})
		}
	}
	return renames, changes
}

// record takes in what became of a change.
func (r *reconciler) record(ch *change, p problems) {
	known := r.registered[ch.object]
	if known == nil {
		known = entries{}
	}
	before := len(known)
	switch {
	case ch.refusal != "":
		r.writes.WithLabelValues("refused").Inc()
		p.add(reasonRefused, "the service %s could not be written. %s", ch.entry.name, ch.refusal)
	case ch.remove:
		r.writes.WithLabelValues("deregistered").Inc()
		delete(known, ch.entry.key())
	default:
		r.writes.WithLabelValues("registered").Inc()
		known[ch.entry.key()] = ch.entry
	}
	r.size.Add(float64(len(known) - before))
	r.registered[ch.object] = known
	if len(known) == 0 {
		delete(r.registered, ch.object)
	}
}

// warn reports each problem once, when it arises. Without an object, that can only be a removal that was refused.
func (r *reconciler) warn(ctx context.Context, key observe.Key, object client.Object, p problems) {
	if object == nil {
		for _, w := range r.warned.Update(key, p.warnings("")...) {
			log.FromContext(ctx).Info("An entry stays in the catalog", r.kind, key.String(), "reason", w.Note)
		}
		return
	}
	for _, w := range r.warned.Update(key, p.warnings(object.GetUID())...) {
		w.Emit(r.events, object, "RegisterInConsul")
	}
}
