package balancer

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// nextRecord returns a copy of the Lease's record to change, without the benches that can no longer matter.
func (t *turn) nextRecord() record.Record {
	next := t.Lease.Record
	next.DurationSeconds = int32(t.timings(t.Lease.Node(t.Topology)).Duration.Seconds())
	next.Bench = map[string]record.Bench{}
	for node, bench := range t.Lease.Record.Bench {
		if _, exists := t.Topology.Nodes.Get(node); exists && bench.Incarnation == t.kubeVip(node).Incarnation {
			next.Bench[node] = bench
		}
	}
	return next
}

// upToDate returns the record that a Lease should have while holder renews it.
func (t *turn) upToDate(holder string) record.Record {
	next := t.nextRecord()
	delete(next.Bench, holder)
	next.Failback = t.failbackToRecord()
	if t.decision().Target == holder {
		next.Settled = t.SettledOn(holder)
	}
	move := next.Move
	if displaced := t.kubeVip(move.From); move.Kind == record.Handover && move.From != holder &&
		displaced.NeverCompetesAgain() && displaced.Incarnation == move.FromIncarnation {
		next.Bench[move.From] = record.Bench{Reason: placement.StoppedCompeting, Incarnation: displaced.Incarnation}
	}
	return next
}

// worthRecording spares the write when a Lease that has no record yet is about to be moved anyway.
func (t *turn) worthRecording(holder string, next record.Record) bool {
	return next.Encode() != t.Lease.Record.Encode() && (t.Lease.Adopted() || next.Settled.Node == holder)
}

// bench keeps a node from this Lease for twice as long as the last time.
func (t *turn) bench(next record.Record, node string, reason placement.Reason) {
	bench := record.Bench{Reason: reason, Failures: next.Bench[node].Failures + 1, Incarnation: t.kubeVip(node).Incarnation}
	bench.Until = metav1.NewTime(t.now.Add(bench.BackOff()))
	next.Bench[node] = bench
}
