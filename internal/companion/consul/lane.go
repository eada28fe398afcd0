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

// lane keeps the entries of one kind of object in step. Services have a lane of their own, so that no number of
// pods can hold up a VIP's move.
type lane struct {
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
	uid   types.UID
	notes map[string]string // by reason
}

// run compares everything at once and at every resync, and in between whatever changes.
func (l *lane) run(ctx context.Context, c catalog) error {
	l.backlog.Open()
	defer l.backlog.Close()
	defer l.size.Set(0)
	for {
		if err := l.readBack(ctx, c); err != nil {
			return fmt.Errorf("reading the catalog: %w", err)
		}
		// The backlog keeps its order through a resync, so even one that takes longer than the interval gets done.
		for due, resync := false, time.After(l.resync); !due; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-resync:
				due = true
			case <-l.backlog.Ready():
				if err := l.reconcile(ctx, c, l.backlog.Take(batchKeys)); err != nil {
					return fmt.Errorf("writing the catalog: %w", err)
				}
			}
		}
	}
}

func (l *lane) readBack(ctx context.Context, c catalog) (err error) {
	if l.registered, err = c.read(ctx, l.kind); err != nil {
		return err
	}
	for _, key := range l.keys() {
		l.backlog.Add(key)
	}
	count := 0
	for key, found := range l.registered {
		l.backlog.Add(key)
		count += len(found)
	}
	l.size.Set(float64(count))
	for key := range l.told {
		l.backlog.Add(key)
	}
	return nil
}

func (l *lane) reconcile(ctx context.Context, c catalog, keys []observe.Key) error {
	var changes []*change
	objects, found := map[observe.Key]client.Object{}, map[observe.Key]*problems{}
	for _, key := range keys {
		var wanted entries
		found[key] = &problems{}
		objects[key], wanted = l.want(ctx, key, l.registered[key], found[key])
		changes = append(changes, differences(key, l.registered[key], wanted)...)
	}
	if err := c.write(ctx, changes); err != nil {
		return err
	}
	for _, ch := range changes {
		l.note(ch, found[ch.object])
	}
	for _, key := range keys {
		l.tell(ctx, key, objects[key], found[key].notes())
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

func (l *lane) note(ch *change, p *problems) {
	known := l.registered[ch.object]
	if known == nil {
		known = entries{}
	}
	before := len(known)
	switch {
	case ch.refusal != "":
		l.writes.WithLabelValues("refused").Inc()
		p.add(reasonRefused, "the service %s could not be written. %s", ch.entry.name, ch.refusal)
	case ch.remove:
		l.writes.WithLabelValues("deregistered").Inc()
		delete(known, ch.entry.id)
	default:
		l.writes.WithLabelValues("registered").Inc()
		known[ch.entry.id] = ch.entry
	}
	l.size.Add(float64(len(known) - before))
	if l.registered[ch.object] = known; len(known) == 0 {
		delete(l.registered, ch.object)
	}
}

// tell reports each problem once, when it arises.
func (l *lane) tell(ctx context.Context, key observe.Key, object client.Object, notes map[string]string) {
	now := telling{notes: notes}
	if object != nil {
		now.uid = object.GetUID()
	}
	for reason, note := range notes {
		switch before := l.told[key]; {
		case before.uid == now.uid && before.notes[reason] == note:
		case object == nil:
			log.FromContext(ctx).Info("An entry stays in the catalog", l.kind, key.String(), "reason", note)
		default:
			l.events.Eventf(object, nil, corev1.EventTypeWarning, reason, "RegisterInConsul", "%s", note)
		}
	}
	if delete(l.told, key); len(notes) > 0 {
		l.told[key] = now
	}
}
