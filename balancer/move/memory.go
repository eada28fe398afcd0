package move

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Memory is what carries over from one step to the next. Losing it may delay a move, but never breaks one.
type Memory struct {
	started bool
	// moving is the move that waits for its target to pick up.
	moving record.Move
	// epoch is the VIPAssignment's Term, and epochSeenAt is when this process first saw it.
	epoch       string
	epochSeenAt time.Time
	// better has the best few nodes that outrank the holder, best first.
	better []betterNode
	// vacancy is the present one, in which a node is able to take the Lease and none has it.
	vacancy term
	// leaseWasMissing is set if the Lease did not exist at the last step.
	leaseWasMissing bool
	// unclaimedBy is a node that has left the new Lease to another, until that is on record.
	unclaimedBy string
	// local counts those of the services that are under policy Local.
	services, local int
	slices          sets.Set[string]
	// upsetAt is when one last changed that, or lost one of the slices. Either ends kube-vip's election on every node.
	upsetAt time.Time
	// corrected is the holder's term in which vipHost was corrected.
	corrected term
	// wokenFor is the time of the last cause for which kube-vip was woken.
	wokenFor time.Time
}

// term is a time that began when something came to hold for a node.
type term struct {
	node  string
	since time.Time
}

// betterNode has outranked the holder without a break.
type betterNode struct {
	name  string
	since time.Time
}

// Done returns the Memory for the next call, once the step has been carried out.
func (s Step) Done(f Facts) Memory {
	memory := s.Memory
	switch {
	case s.Action == WriteHolder && !f.ByAgent, s.Action == WriteAssignment:
		memory.moving = s.Record.Move
	case s.Annotation.Key == kubevip.VIPHostKey:
		memory.corrected = s.Annotation.cause
	case s.Annotation.Key == record.WakeKey:
		memory.wokenFor = s.Annotation.cause.since
	}
	return memory
}

// remember returns the Memory with these facts taken in.
func (f Facts) remember() Memory {
	memory := f.Memory
	memory.started, memory.better = true, nil
	memory.vacancy, memory.unclaimedBy = f.vacancy(), f.unclaimedBy()
	memory.leaseWasMissing = f.Lease == nil
	memory.services, memory.local = len(f.Services), 0
	for _, service := range f.Services {
		if service.Local {
			memory.local++
		}
	}
	memory.slices = f.Group.Slices
	if memory.services == f.Memory.services &&
		(memory.local != f.Memory.local || !memory.slices.IsSuperset(f.Memory.slices)) {
		memory.upsetAt = f.Now
	}
	switch {
	case f.ByAgent:
		memory.better = f.betterNodes(f.at.Holder)
		if epoch := f.Assignment.Term(); epoch != memory.epoch {
			memory.epoch, memory.epochSeenAt = epoch, f.Now
		}
		if f.completed().To != "" {
			memory.moving = record.Move{}
		}
	case f.Lease == nil || f.leaseless || f.Lease.Phase == snapshot.Released:
	case f.Lease.InMove():
		memory.moving = f.Lease.Record.Move
	default:
		memory.moving, memory.better = record.Move{}, f.betterNodes(f.Lease.Node(f.Topology))
	}
	return memory
}

func (f Facts) vacancy() term {
	target := f.Group.Decision.Target
	switch {
	case f.leaseless || target == "" || f.starting():
		return term{}
	case f.Lease != nil && (f.Lease.Phase != snapshot.Released || !f.Group.HasEndpoints):
		return term{}
	case f.Memory.vacancy.node == target:
		return f.Memory.vacancy
	}
	return term{target, f.Now}
}

func (f Facts) unclaimedBy() string {
	if f.Lease == nil || f.Lease.Phase != snapshot.Held || f.Lease.Adopted() || f.Group.Pinned != "" {
		return ""
	}
	awaited := f.Memory.vacancy
	createdByAnother := f.Memory.leaseWasMissing && f.Lease.Node(f.Topology) != awaited.node
	// The gate holds the others back for a whole pickup window, but its clock may have started before ours.
	hadTime := f.Lease.HeldSince.Sub(awaited.since) >= f.Timings(awaited.node).LongestRetry()
	if awaited.node == f.Group.Decision.Target && createdByAnother && hadTime {
		return awaited.node
	}
	return f.Memory.unclaimedBy
}

func (f Facts) completed() record.Move {
	pickedUp := f.Lease != nil && f.Lease.Phase == snapshot.Held
	if f.ByAgent {
		pickedUp = f.at.Ready
	}
	if pickedUp && f.Memory.moving.To == f.at.Holder {
		return f.Memory.moving
	}
	return record.Move{}
}

func (f Facts) betterNodes(holder string) (better []betterNode) {
	const most = 4
	decision := f.Group.Decision
	if decision.Preferred == holder {
		return nil
	}
	for _, name := range decision.Best(most) {
		if decision.Outranks(name, holder) {
			better = append(better, betterNode{name: name, since: f.betterSince(name)})
		}
	}
	return better
}

func (f Facts) betterSince(node string) time.Time {
	for _, known := range f.Memory.better {
		if known.name == node {
			return known.since
		}
	}
	// A new process goes on with the recorded wait. One that is long over says nothing about the node as it is now.
	const overdue = 5 * time.Second
	stored := f.Lease.Record.Failback
	since := stored.At.Add(-f.Group.Lead.Policy.Failback.Delay)
	if !f.Memory.started && stored.Node == node && f.Now.Sub(stored.At.Time) < overdue && since.Before(f.Now) {
		return since
	}
	return f.Now
}
