package observe

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	locks "sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const leaseDuration, renewDeadline, retryPeriod = 15 * time.Second, 10 * time.Second, 2 * time.Second

// Replica says where a sync runs.
type Replica struct {
	// Namespace has the balancer's state, and the sync's own Lease.
	Namespace string
	// Lease names the Lease that elects one replica. Without one, this replica always writes.
	Lease string
}

// election lets one replica at a time write. It is not the manager's election, which ends the process along with
// its term: this one lets a leader give way to a standby, and become a standby itself.
type election struct {
	lock       resourcelock.Interface
	succession *succession
}

func newElection(mgr manager.Manager, replica Replica, probe func(context.Context) error) (*election, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.Timeout = renewDeadline / 2
	leases, clientErr := coordinationclient.NewForConfig(config)
	lock, lockErr := locks.NewResourceLock(config, mgr, locks.Options{
		LeaderElection: true, LeaderElectionID: replica.Lease, LeaderElectionNamespace: replica.Namespace,
	})
	if err := errors.Join(clientErr, lockErr); err != nil {
		return nil, fmt.Errorf("setting up the election: %w", err)
	}
	return &election{lock: lock, succession: &succession{
		leases: leases.Leases(replica.Namespace), name: replica.Lease, identity: lock.Identity(), probe: probe,
	}}, nil
}

// leaderJob is the leader's work. It calls failed after each failure, and returns once ctx has ended and it has
// stopped writing.
type leaderJob func(ctx context.Context, failed func())

// run does the job whenever this replica is elected, until ctx ends.
func (e *election) run(ctx context.Context, job leaderJob) error {
	for ctx.Err() == nil {
		successor, err := e.runTerm(ctx, job)
		if err != nil {
			return err
		}
		if err := e.succession.handOver(context.WithoutCancel(ctx), successor); err != nil {
			log.FromContext(ctx).Error(err, "Cannot give up the Lease, so it will run out instead")
		}
	}
	return nil
}

// runTerm is a standby until this replica is elected, and then does the job until the Lease is lost, ctx ends or a
// successor is found. It renews the Lease until the job has returned, so that two replicas never write at once.
func (e *election) runTerm(ctx context.Context, job leaderJob) (successor string, err error) {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: e.succession.name, Lock: e.lock,
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) { elected <- held },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return "", fmt.Errorf("setting up the election: %w", err)
	}
	stopElector := start(context.WithoutCancel(ctx), elector.Run)
	defer stopElector()

	stopStandingBy := start(ctx, e.succession.standBy)
	defer stopStandingBy()
	select {
	case <-ctx.Done():
		return "", nil
	case held := <-elected:
		stopStandingBy()
		return e.lead(ctx, held, job), nil
	}
}

// lead does the job until ctx or held ends, or until the job fails while a standby offers to take over.
func (e *election) lead(ctx, held context.Context, job leaderJob) (successor string) {
	failures := make(chan struct{}, 1)
	stopJob := start(held, func(ctx context.Context) { job(ctx, func() { signal(failures) }) })
	defer stopJob()
	for successor == "" {
		select {
		case <-ctx.Done():
			return ""
		case <-held.Done():
			return ""
		case <-failures:
			successor = e.succession.find(held)
		}
	}
	return successor
}

// start runs a function in the background. stop cancels it, and waits until it has returned.
func start(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

// signal wakes the channel's reader, unless that is due already.
func signal(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
