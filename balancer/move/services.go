package move

import (
	"slices"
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
	held := term{f.Lease.Node(f.Topology), f.Lease.HeldSince}
	switch {
	case f.ByAgent && !f.follows || f.leaseless:
		// Each kube-vip that wins an election writes its own name, wherever the agents have the VIP.
		held = term{f.at.Holder, f.at.Since}
		for _, lease := range []*snapshot.Lease{f.Leader, f.Lease} {
			if lease != nil {
				held.since = later(held.since, lease.HeldSince)
			}
		}
	case f.Lease.Phase != snapshot.Held:
		return Step{}
	}
	if !f.Group.Decision.Of(held.node).Able || f.Memory.corrected == held {
		return Step{}
	}
	correction := Annotation{Key: kubevip.VIPHostKey, Value: f.Identity(held.node).Name, cause: held}
	if held.node == f.Lease.Node(f.Topology) && f.Lease.Phase == snapshot.Held {
		correction.Value = f.Lease.Holder()
	}
	return f.annotate(held.since.Add(vipHostGrace), correction, func(service *snapshot.Service) bool {
		return service.VIPHost() != "" && f.Topology.NodeOf(service.VIPHost()) != held.node
	})
}

// wakeKubeVip changes a Service once, where a kube-vip may have ended its election until the Service's next change.
// Up to v0.8.10 a change takes the address away for a moment, so it is made only for a kube-vip that is alive.
func (f Facts) wakeKubeVip() Step {
	move, vacancy, upsetAt := f.Lease.Record.Move, f.Memory.vacancy, f.Memory.upsetAt
	timings, cause, due, onlyCluster := f.Timings(move.From), move.Started.Time, move.Started.Time, true
	switch {
	// A holder that goes on renewing shows that the election has survived.
	case upsetAt.After(f.Memory.wokenFor) && f.Now.Sub(upsetAt) < wakeWindow &&
		(f.Lease.Phase != snapshot.Held || f.Lease.Since.Before(upsetAt.Add(kubevip.RenewalSlack))):
		cause, due, onlyCluster = upsetAt, upsetAt.Add(time.Second), false
		if f.Lease.Phase == snapshot.Held {
			due = upsetAt.Add(timings.RenewalWindow() + kubevip.RenewalSlack)
		}
	// Up to v0.8.7, the loss of a Cluster Service's Lease ends it. The old holder could then not take over again.
	case f.maySleep(move) && cause.After(f.Memory.wokenFor) && f.Now.Sub(cause) < wakeWindow+timings.ReleaseDelay():
		if move.Reason != placement.FailedPickup {
			due = due.Add(timings.ReleaseDelay() + time.Second)
		}
	// Any cause that we have missed shows in that nobody claims the Lease.
	default:
		cause, due, onlyCluster = vacancy.since, vacancy.since.Add(f.Timings(vacancy.node).PickupWindow()), false
	}
	if !cause.After(f.Memory.wokenFor) {
		return Step{}
	}
	wake := Annotation{Key: record.WakeKey, Value: cause.UTC().Format(time.RFC3339), AnyChange: true}
	wake.cause.since = cause
	return f.annotate(due, wake, func(service *snapshot.Service) bool {
		return (!onlyCluster || !service.Local) && service.Annotations[record.WakeKey] != wake.Value
	})
}

// maySleep reports whether the kube-vip that a move has displaced may have stopped competing for a Cluster Service.
func (f Facts) maySleep(move record.Move) bool {
	from := f.Topology.Fleet.On(move.From)
	if !slices.ContainsFunc(f.Services, func(service *snapshot.Service) bool { return !service.Local }) {
		return false
	}
	if move.Reason == placement.FailedPickup {
		return from.SleepsAfterLoss() || from.Version == ""
	}
	return (move.Kind == record.Handover || move.Kind == record.Follow) && from.SleepsAfterLoss() &&
		from.Incarnation == move.FromIncarnation && f.Group.Decision.Of(move.From).Able
}

func (f Facts) annotate(due time.Time, annotation Annotation, needs func(*snapshot.Service) bool) Step {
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
