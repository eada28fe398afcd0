package move

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	// kube-vip writes vipHost within moments of taking over.
	vipHostGrace = 5 * time.Second
	// wakeWindow outlasts a restart of the balancer.
	wakeWindow = time.Minute
)

// correctVIPHost corrects a vipHost that kube-vip has left wrong. It does so once for each holder, so that it cannot
// get into a fight with a tool that keeps putting another value back.
func (f Facts) correctVIPHost() Step {
	holder := f.Lease.Node(f.Topology)
	if f.Lease.Phase != snapshot.Held || !f.Group.Decision.Of(holder).Able ||
		f.Memory.correctedFor.Equal(f.Lease.HeldSince) {
		return Step{}
	}
	due := f.Lease.HeldSince.Add(vipHostGrace)
	return f.annotate(due, kubevip.VIPHostKey, f.Lease.Holder(), func(service *snapshot.Service) bool {
		return service.VIPHost() != "" && f.Topology.NodeOf(service.VIPHost()) != holder
	})
}

// wakeKubeVip changes a Service once after a move, because kube-vip up to v0.8.7 competes again for the Lease of a
// Cluster Service only when the Service changes. Left asleep, the old holder could not take over if the new one failed.
// On those versions the change takes the address away for a moment, so it is made only for a kube-vip that is alive.
func (f Facts) wakeKubeVip() Step {
	move := f.Lease.Record.Move
	from, due := f.Topology.Fleet.On(move.From), move.Started.Time
	switch {
	case move.Reason == placement.FailedPickup && (from.SleepsAfterLoss() || from.Version == ""):
	case (move.Kind == record.Handover || move.Kind == record.Follow) && from.SleepsAfterLoss() &&
		from.Incarnation == move.FromIncarnation && f.Group.Decision.Of(move.From).Able:
		due = due.Add(f.Timings(move.From).ReleaseDelay() + time.Second)
	default:
		return Step{}
	}
	if f.Memory.wokenFor.Equal(move.Started.Time) || f.Now.After(due.Add(wakeWindow)) {
		return Step{}
	}
	mark := move.Started.UTC().Format(time.RFC3339)
	return f.annotate(due, record.WakeKey, mark, func(service *snapshot.Service) bool {
		return !service.Local && service.Annotations[record.WakeKey] != mark
	})
}

func (f Facts) annotate(due time.Time, key, value string, needs func(*snapshot.Service) bool) Step {
	annotation := Annotation{Key: key, Value: value, AnyChange: key == record.WakeKey}
	for _, service := range f.Services {
		if needs(service) {
			annotation.Services = append(annotation.Services, service)
		}
	}
	switch {
	case len(annotation.Services) == 0:
		return Step{}
	case f.Now.Before(due):
		return Step{LookAgain: due}
	}
	return Step{Action: AnnotateServices, Annotation: annotation}
}
