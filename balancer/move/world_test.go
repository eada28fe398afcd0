package move_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const web, address = "shop/web", "192.0.2.10"

// world has one Service that prefers n3, n2, n1, with a pod on each.
type world struct {
	*feed.Cluster
	facts move.Facts
	// dead is a node that fails every Check, and unchecked leaves each Check to the test.
	dead string
	// service is the one whose Lease is looked at.
	service   string
	unchecked bool
}

func newWorld() *world {
	w := &world{Cluster: feed.NewCluster(), service: web}
	w.annotate()
	w.pods("n1", "n2", "n3")
	return w
}

func (w *world) annotate(annotations ...string) {
	w.Apply(feed.Service(web, address, append([]string{"kubeVipBalancePriority=n3, n2, n1"}, annotations...)...))
}

func (w *world) pods(nodes ...string) { w.Apply(feed.Endpoints(web, nodes...)) }

func (w *world) pass(seconds float64) { w.Clock.Step(time.Duration(seconds * float64(time.Second))) }

// heldBy has a node take the Lease and renew it, and the balancer record that.
func (w *world) heldBy(node string) {
	w.Renew(web, node)
	w.take()
	w.Renew(web, node)
}

func (w *world) next() move.Step {
	w.renewAgents()
	w.facts.View, w.facts.Now, w.facts.Checks = w.View(feed.LeaseKey(w.service)), w.Clock.Now(), nil
	step := move.Next(w.facts)
	if step.Action == move.CheckNode && !w.unchecked {
		w.facts.Checks = map[move.Check]bool{step.Check: w.dead == "" || cmp.Or(step.Check.To, step.Check.From) != w.dead}
		step = move.Next(w.facts)
	}
	return step
}

// take carries the next step out.
func (w *world) take() {
	step := w.next()
	if step.Assignment != nil {
		w.Apply(step.Assignment)
	}
	w.facts.Memory = step.Done(w.facts)
	if step.Action != move.WriteHolder && step.Action != move.WriteRecord {
		return
	}
	w.WriteLease(w.service, func(lease *coordinationv1.Lease) {
		now := record.MicroTime(w.Clock.Now())
		if step.Action == move.WriteHolder {
			lease.Spec.HolderIdentity, lease.Spec.RenewTime, step.Record.Move.Stamp = &step.Holder, &now, now
		}
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, record.Key, step.Record.Encode())
	})
}

// failedOver leaves the VIP on n2 after n3's pod has failed and recovered.
func (w *world) failedOver(annotations ...string) {
	w.annotate(annotations...)
	w.heldBy("n3")
	w.pods("n1", "n2")
	w.take()
	w.heldBy("n2")
	w.pods("n1", "n2", "n3")
}

// handingOver leaves a placeholder for n2, after an edit.
func (w *world) handingOver(annotations ...string) {
	w.annotate(annotations...)
	w.heldBy("n3")
	w.annotate(append(annotations, "kubeVipBalancePriority=n2, n1, n3")...)
	w.take()
}

// describe puts into one line all that a step asks for.
func (w *world) describe(step move.Step) string {
	m, words := step.Record.Move, []string{string(step.State) + ":"}
	add := func(applies bool, format string, args ...any) {
		if applies {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(step.Action == move.Wait, "wait")
	add(step.Action == move.CheckNode, "check %s %s", step.Check.To, step.Check.Question)
	add(step.Action == move.WriteHolder, "%s(%s) writes %q for %d s", m.Kind, m.Reason, step.Holder, step.DurationSeconds)
	add(step.Action == move.WriteHolder && m.Careful, "carefully")
	add(step.Action == move.WriteRecord, "record")
	add(step.Action == move.WriteFailback, "failback")
	add(step.Action == move.Abandon, "abandon to %q", step.Holder)
	add(step.Action == move.AnnotateServices, "annotate %s", step.Annotation.Key)
	a := step.Assignment
	if step.Action == move.WriteAssignment {
		add(true, "%s on %s", a.Spec.AnnouncedBy, a.Spec.Holder)
		add(m.Kind != "", "by %s(%s)", m.Kind, m.Reason)
		for _, former := range a.Spec.Draining {
			add(true, "draining %s", former.Node)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(step.Record.BackOffs)) {
		add(true, "backing off %s (%s)", node, step.Record.BackOffs[node].Reason)
	}
	add(!step.LookAgain.IsZero(), "for %.1f s", step.LookAgain.Sub(w.Clock.Now()).Seconds())
	add(step.OnRenewal && step.Action == move.Wait, "or a renewal")
	for _, notice := range step.Notices {
		add(true, "+%s", notice.Reason)
	}
	return strings.Join(words, " ")
}
