package move

import (
	"fmt"
	"hash/crc64"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// nextRecord returns a copy of the Lease's record to change, without the back-offs that can no longer matter.
func (f Facts) nextRecord() record.Record {
	next := f.Lease.Record
	next.DurationSeconds = int32(f.Timings(f.Lease.Node(f.Topology)).Duration.Seconds())
	next.BackOffs = map[string]record.BackOff{}
	for node, backOff := range f.Lease.Record.BackOffs {
		if _, exists := f.Topology.Nodes.Get(node); exists && backOff.Incarnation == f.incarnation(node) {
			next.BackOffs[node] = backOff
		}
	}
	return next
}

func (f Facts) incarnation(node string) string { return f.Topology.Fleet.On(node).Incarnation }

// newMove returns the Lease's next record, with a move that starts now.
func (f Facts) newMove(kind record.Kind, reason placement.Reason, from, to string) record.Record {
	next := f.nextRecord()
	next.Failback = record.Failback{}
	next.Move = record.Move{Kind: kind, Reason: reason, From: from, To: to, Started: record.MicroTime(f.Now)}
	next.Move.Recovered = kind == record.Handover && f.isRecovery(f.Group.Decision.Of(from))
	if from != "" && f.Topology.NodeOf(f.Lease.LastHolder) == from {
		next.Move.FromIdentity, next.Move.FromIncarnation = f.Lease.LastHolder, f.incarnation(from)
	}
	return next
}

// settle notes that the VIP is rightly on the move's target. The priority may have been edited since that was chosen.
func (f Facts) settle(next record.Record) record.Record {
	next.Settled.Node = next.Move.To
	if next.Move.To == f.Group.Decision.Target {
		next.Settled.Policy = f.policyDigest()
	}
	return next
}

// policyDigest changes with whatever somebody asks for, so that the move which follows is no failback.
func (f Facts) policyDigest() string {
	policy := f.Group.Lead.Policy
	asked := policy.Priority.String() + ";" + policy.Spread
	for _, rule := range f.Group.Rules {
		asked += ";" + rule.Text
	}
	if manual := f.Group.ManualMove; manual != nil {
		asked += ";>" + manual.Node
	}
	return fmt.Sprintf("%016x", crc64.Checksum([]byte(asked), crc64.MakeTable(crc64.ISO)))
}

// backOff keeps a node from this Lease for twice as long as the last time.
func (f Facts) backOff(next record.Record, node string, reason placement.Reason) {
	b := record.BackOff{Reason: reason, Failures: next.BackOffs[node].Failures + 1, Incarnation: f.incarnation(node)}
	b.Until = metav1.NewTime(f.Now.Add(b.Duration()))
	next.BackOffs[node] = b
}

// recordWhileHeld returns the record that a Lease should have while holder renews it.
func (f Facts) recordWhileHeld(holder string, awaited record.Failback) record.Record {
	next := f.nextRecord()
	if f.Lease.Phase == snapshot.Held {
		delete(next.BackOffs, f.Lease.Node(f.Topology))
	}
	next.Failback = f.failbackToRecord(awaited)
	if f.Group.Decision.Preferred == holder {
		next.Settled = record.Settled{Node: holder, Policy: f.policyDigest()}
	}
	move, displaced := next.Move, f.Topology.Fleet.On(next.Move.From)
	if move.Kind == record.Handover && move.From != holder &&
		displaced.NeverCompetesAgain() && displaced.Incarnation == move.FromIncarnation {
		next.BackOffs[move.From] = record.BackOff{Reason: placement.StoppedCompeting, Incarnation: move.FromIncarnation}
	}
	return next
}

// noteCleanStop records that a displaced kube-vip lost its endpoints before its deadline. That ends its election
// without a loss, so it does compete again.
func (f Facts) noteCleanStop() Step {
	move := f.Lease.Record.Move
	if move.Kind != record.Handover || move.FromIncarnation == "" || f.Group.Serves(move.From) && f.Group.HasEndpoints ||
		!f.Topology.Fleet.On(move.From).NeverCompetesAgain() ||
		f.Now.Sub(move.Started.Time).Abs() > f.Timings(move.From).ReleaseDelay() {
		return Step{}
	}
	next := f.nextRecord()
	next.Move.FromIncarnation = ""
	if next.BackOffs[move.From].Reason == placement.StoppedCompeting {
		delete(next.BackOffs, move.From)
	}
	return Step{Action: WriteRecord, Record: next}
}

// keepRecord is the chore of storing what recordWhileHeld returns.
func (f Facts) keepRecord(holder string, awaited record.Failback) Step {
	switch next, stored := f.recordWhileHeld(holder, awaited), f.Lease.Record; {
	case f.ReadOnly:
	case !f.leaseless && f.worthRecording(holder, next):
		return Step{Action: WriteRecord, Record: next}
	case f.leaseless && (next.Settled != stored.Settled || !next.Failback.At.Equal(&stored.Failback.At) ||
		next.Failback.Node != stored.Failback.Node):
		return Step{Action: WriteFailback, Assignment: assignment.WithFailback(f.Assignment, next)}
	}
	return Step{}
}

// worthRecording spares the write when a Lease that has no record yet is about to be moved anyway.
func (f Facts) worthRecording(holder string, next record.Record) bool {
	stored := f.Lease.Record
	same := next.DurationSeconds == stored.DurationSeconds && next.Settled == stored.Settled &&
		next.Failback == stored.Failback && maps.Equal(next.BackOffs, stored.BackOffs)
	return !same && (f.Lease.Adopted() || next.Settled.Node == holder)
}

// assign writes the move's target as holder. Its kube-vip takes over when it next looks.
func (f Facts) assign(step Step, next record.Record) Step {
	return step.write(next, f.Identity(next.Move.To).Name, next.DurationSeconds)
}

func (s Step) write(next record.Record, holder string, durationSeconds int32) Step {
	s.Action, s.Record, s.Holder, s.DurationSeconds = WriteHolder, next, holder, durationSeconds
	return s
}

// abandon takes our marks off a Lease that is no longer ours to steer.
func (f Facts) abandon() Step {
	step, lease := wait(Unmanaged, "is left to kube-vip"), f.Lease
	if lease == nil || !lease.Adopted() || lease.Record.Version.IsLater() ||
		f.Topology.Fleet.IsGlobalLease(f.Key.Name) || lease.Phase == snapshot.Held && lease.Node(f.Topology) == "" {
		return step
	}
	step.Action = Abandon
	if lease.Phase == snapshot.Placeholder {
		step.Holder, step.DurationSeconds = lease.Record.Move.FromIdentity, max(lease.Record.DurationSeconds, 1)
	}
	return step
}
