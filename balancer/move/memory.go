package move

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Memory is what carries over from one step to the next. Losing it may delay a move, but never breaks one.
type Memory struct {
	started bool
	// moving is the move that waits for its target to pick up.
	moving record.Move
	// better has the best few nodes that outrank the holder, best first.
	better []betterNode
	// missingSince is since when there has been no Lease although there should be one.
	missingSince time.Time
	// correctedFor is the start of the holder's term in which vipHost was corrected.
	correctedFor time.Time
	// wokenFor is the start of the last move after which kube-vip was woken.
	wokenFor time.Time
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
		memory.correctedFor = f.Lease.HeldSince
	case s.Annotation.Key == record.WakeKey:
		memory.wokenFor = f.Lease.Record.Move.Started.Time
	}
	return memory
}

// remember returns the Memory with these facts taken in.
func (f Facts) remember() Memory {
	memory := f.Memory
	memory.started, memory.better, memory.missingSince = true, nil, time.Time{}
	switch {
	case f.ByAgent && f.Lease != nil:
		if memory.better = f.betterNodes(f.at.Holder); f.completed().To != "" {
			memory.moving = record.Move{}
		}
	case f.Lease == nil && f.Group.Decision.Target != "" && !f.starting():
		if memory.missingSince = f.Memory.missingSince; memory.missingSince.IsZero() {
			memory.missingSince = f.Now
		}
	case f.Lease == nil || f.Lease.Phase == snapshot.Released:
	case f.Lease.InMove():
		memory.moving = f.Lease.Record.Move
	default:
		memory.moving, memory.better = record.Move{}, f.betterNodes(f.Lease.Node(f.Topology))
	}
	return memory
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
