// Package move decides the next step for one Lease. It is pure: no I/O and no clock.
//
// Start at Next. It calls one of two planners: assignmentPlanner for a VIP that the agents announce, and leasePlanner
// for one that kube-vip announces. They share the Facts, and with them the answer to where the VIP belongs.
//
// The balancer carries the step out. The operator's commands print its state and reason.
package move

import (
	"fmt"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Facts are all that a step depends on.
type Facts struct {
	snapshot.View
	Now time.Time
	// APITroubleAt is when the API server last failed us. Silence counts from then, since all Leases look stale.
	APITroubleAt time.Time
	Memory       Memory
	// Checks has the result of each Check that an earlier step asked for.
	Checks map[Check]bool
	// ReadOnly leaves out the steps that only keep records, so that the step is the move that would be made.
	ReadOnly bool
	// Inactive says why no balancer will carry a step out, if none will.
	Inactive string

	at assignment.Location
	// follows is set if the Lease is brought to the node on which an agent announces.
	follows bool
	// leaseless is set if no Lease is to be written. The VIPAssignment then keeps what the Lease's record would.
	leaseless bool
}

// Action is the kind of a Step.
type Action int

// The actions.
const (
	Wait Action = iota
	// CheckNode needs the result of a Check, and then another call of Next.
	CheckNode
	WriteHolder
	WriteRecord
	// Abandon takes our marks off the Lease, and writes Holder if DurationSeconds is set.
	Abandon
	AnnotateServices
	// WriteAssignment is a move if the Record has one.
	WriteAssignment
	// WriteFailback changes only the failback that the VIPAssignment keeps.
	WriteFailback
)

// Check is a question about the nodes of a move that takes I/O to answer.
type Check struct {
	Question Question
	From, To string
}

// Question is the kind of a Check.
type Question string

// The questions.
const (
	// TargetAnswers asks whether To is on the network. One that surely is not is passed over from then on.
	TargetAnswers Question = "TargetAnswers"
	// KubeVipLives and AgentLives ask whether that program on To has just shown that it is alive.
	KubeVipLives Question = "KubeVipLives"
	AgentLives   Question = "AgentLives"
	// PassOverHolder has From taken for silent, on the word of To. Its answer means nothing.
	PassOverHolder Question = "PassOverHolder"
)

// Annotation is one to put on Services.
type Annotation struct {
	Services   []*snapshot.Service
	Key, Value string
	// AnyChange is set if somebody else's change to the Service does just as well.
	AnyChange bool

	cause term
}

// Step is the one thing to do next.
type Step struct {
	Action Action
	State  State
	// Reason says what happens and why, as a phrase whose subject is the VIP.
	Reason string
	// LookAgain is when to call Next if nothing changes, or zero. OnRenewal asks for a call at the next renewal too.
	LookAgain time.Time
	OnRenewal bool

	Check           Check
	Record          record.Record
	Holder          string
	DurationSeconds int32
	Annotation      Annotation
	Assignment      *v1alpha1.VIPAssignment

	// Paced is set on the first write of a move that may wait for its turn.
	Paced bool

	// Failback is the return that is being waited for, if any.
	Failback record.Failback
	// Completed is the move that its target has just picked up, if any.
	Completed record.Move
	// Notices are the standing problems of the Lease's Services.
	Notices []notice.Notice
	// Memory is for the next call, unless the step is carried out: see Done.
	Memory Memory
}

// Next returns the next step for a Lease.
func Next(f Facts) Step {
	if f.Group == nil {
		return f.abandon()
	}
	f.at = assignment.Locate(f.View, f.Now, f.APITroubleAt)
	f.leaseless = f.HasGlobalElection() || f.ByAgent && f.Lease == nil
	f.follows = f.LeaseFollows() && !f.leaseless
	first := f.returnFailbackToLease()
	if f.leaseless || f.Lease != nil && assignment.KeepsFailback(f.View) {
		f.Lease = f.withKeptFailback()
	}
	completed := f.completed()
	f.Memory = f.remember()
	step := f.plan()
	if first.Action != Wait {
		step = wait(step.State, "%s", step.Reason).orChore(first)
	}
	if step.Action == Wait && !f.ReadOnly && f.Lease != nil {
		if !f.leaseless {
			step = step.orChore(f.noteCleanStop()).orChore(f.wakeKubeVip())
		}
		step = step.orChore(f.correctVIPHost())
	}
	step.Memory, step.Completed, step.Paced = f.Memory, completed, f.followsVIPPolicy(step)
	return f.explain(step).until(f.Group.Until)
}

// plan chooses the planner. A global election has no Lease to steer, so there only the agents can place a VIP.
func (f Facts) plan() Step {
	if f.ByAgent || f.HasGlobalElection() {
		return assignmentPlanner{f}.next()
	}
	return leasePlanner{f}.next()
}

func wait(state State, format string, args ...any) Step {
	return Step{State: state, Reason: fmt.Sprintf(format, args...)}
}

// until returns the step with the earlier of its LookAgain and at.
func (s Step) until(at time.Time) Step {
	if s.LookAgain.IsZero() || !at.IsZero() && at.Before(s.LookAgain) {
		s.LookAgain = at
	}
	return s
}

func (s Step) ask(check Check) Step {
	s.Action, s.Check = CheckNode, check
	return s
}

func (s Step) orRenewal() Step {
	s.OnRenewal = true
	return s
}

// orChore fills a wait with something else to do, now or later.
func (s Step) orChore(chore Step) Step {
	if s.Action == Wait {
		s.Action, s.Annotation, s.Record, s.Assignment = chore.Action, chore.Annotation, chore.Record, chore.Assignment
	}
	return s.until(chore.LookAgain)
}

func (s Step) warn(reason, node, format string, args ...any) Step {
	s.Notices = append(s.Notices, notice.Notice{
		Warning: true, Reason: reason, Node: node, Note: fmt.Sprintf(format, args...),
	})
	return s
}

// silentSince returns the time from which the Lease's silence counts.
func (f Facts) silentSince() time.Time { return later(f.Lease.Since, f.APITroubleAt) }

func (f Facts) isUnreachable(node string) bool { return f.Presence(node) == snapshot.Unreachable }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
