package consul

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// batchKeys is how many objects are compared between two looks at the clock.
const batchKeys = 4 * entriesPerTransaction

// reconciler keeps the entries of one kind of object in step. Services have a reconciler of their own, so that no number of
// pods can hold up a VIP's move.
type reconciler struct {
	kind    string
	backlog *observe.Backlog
	keys    func() []observe.Key
	// want returns an object, or nil if it is not to be registered, and what it should have in the catalog.
	want   func(ctx context.Context, key observe.Key, registered entries, p *problems) (client.Object, entries)
	resync time.Duration
	events events.EventRecorder
	writes *prometheus.CounterVec
	size   prometheus.Gauge

	registered map[observe.Key]entries
	told       map[observe.Key]telling
}

// telling is the Events that an object has had and still deserves.
type telling struct {
	uid      types.UID
	messages map[string]string // by reason
}

// run compares everything at once and at every resync, and in between whatever changes.
func (r *reconciler) run(ctx context.Context, c catalog) error {
	r.backlog.Open()
	defer r.backlog.Close()
	defer r.size.Set(0)
	for {
		if err := r.readBack(ctx, c); err != nil {
			return fmt.Errorf("reading the catalog: %w", err)
		}
		// The backlog keeps its order through a resync, so even one that takes longer than the interval gets done.
		for due, resync := false, time.After(r.resync); !due; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-resync:
				due = true
			case <-r.backlog.Ready():
				if err := r.reconcile(ctx, c, r.backlog.Take(batchKeys)); err != nil {
					return fmt.Errorf("writing the catalog: %w", err)
				}
			}
		}
	}
}

func (r *reconciler) readBack(ctx context.Context, c catalog) (err error) {
	if r.registered, err = c.read(ctx, r.kind); err != nil {
		return err
	}
	for _, key := range r.keys() {
		r.backlog.Add(key)
	}
	count := 0
	for key, found := range r.registered {
		r.backlog.Add(key)
		count += len(found)
	}
	r.size.Set(float64(count))
	for key := range r.told {
		r.backlog.Add(key)
	}
	return nil
}

func (r *reconciler) reconcile(ctx context.Context, c catalog, keys []observe.Key) error {
	var changes []*change
	objects, found := map[observe.Key]client.Object{}, map[observe.Key]*problems{}
	for _, key := range keys {
		var wanted entries
		found[key] = &problems{}
		objects[key], wanted = r.want(ctx, key, r.registered[key], found[key])
		changes = append(changes, differences(key, r.registered[key], wanted)...)
	}
	if err := c.write(ctx, changes); err != nil {
		return err
	}
	for _, ch := range changes {
		r.note(ch, found[ch.object])
	}
	for _, key := range keys {
		r.tell(ctx, key, objects[key], found[key].messages())
	}
	return nil
}

// differences puts removals last, so that a service which moves to other entries is never without any.
func differences(key observe.Key, registered, wanted entries) []*change {
	var changes []*change
	for id, e := range wanted {
		if !e.equal(registered[id]) {
			changes = append(changes, &change{object: key, entry: e})
		}
	}
	for id, e := range registered {
		if _, kept := wanted[id]; !kept {
			changes = append(changes, &change{object: key, entry: e, remove: true})
		}
	}
	return changes
}

func (r *reconciler) note(ch *change, p *problems) {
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
		delete(known, ch.entry.id)
	default:
		r.writes.WithLabelValues("registered").Inc()
		known[ch.entry.id] = ch.entry
	}
	r.size.Add(float64(len(known) - before))
	if r.registered[ch.object] = known; len(known) == 0 {
		delete(r.registered, ch.object)
	}
}

// tell reports each problem once, when it arises.
func (r *reconciler) tell(ctx context.Context, key observe.Key, object client.Object, messages map[string]string) {
	now := telling{messages: messages}
	if object != nil {
		now.uid = object.GetUID()
	}
	for reason, note := range messages {
		switch before := r.told[key]; {
		case before.uid == now.uid && before.messages[reason] == note:
		case object == nil:
			log.FromContext(ctx).Info("An entry stays in the catalog", r.kind, key.String(), "reason", note)
		default:
			r.events.Eventf(object, nil, corev1.EventTypeWarning, reason, "RegisterInConsul", "%s", note)
		}
	}
	if delete(r.told, key); len(messages) > 0 {
		r.told[key] = now
	}
}
