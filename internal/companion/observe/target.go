package observe

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const firstRetry, slowestRetry = 250 * time.Millisecond, 5 * time.Second

// Target is an outside system that is kept in step with the cluster.
type Target struct {
	// Name stands for it in logs and metrics.
	Name string
	// Run finds out what the target has, calls connected, and sends differences until something fails.
	// It is then run again, so a failure needs no other handling. Another replica may have written in between.
	Run func(ctx context.Context, connected func()) error
	// Probe returns nil if this replica could connect as Run does. It writes nothing.
	Probe func(ctx context.Context) error
	// Backlog returns the number of objects that are waiting.
	Backlog func() int
}

// Sync keeps the targets in step whenever this replica is the elected one.
func (o *Observer) Sync(targets ...Target) error {
	var jobs []leaderJob
	for _, target := range targets {
		jobs = append(jobs, target.newJob())
	}
	syncAll := func(ctx context.Context, failed func()) {
		var running sync.WaitGroup
		for _, job := range jobs {
			running.Go(func() { job(ctx, failed) })
		}
		running.Wait()
	}
	if o.replica.Lease == "" {
		return o.whenSynced(func(ctx context.Context) error {
			syncAll(ctx, func() {})
			return nil
		})
	}
	e, err := newElection(o.manager, o.replica, func(ctx context.Context) error { return probeAll(ctx, targets) })
	if err != nil {
		return err
	}
	return o.whenSynced(func(ctx context.Context) error { return e.run(ctx, syncAll) })
}

func probeAll(ctx context.Context, targets []Target) error {
	for _, target := range targets {
		if err := target.Probe(ctx); err != nil {
			return fmt.Errorf("reaching %s: %w", target.Name, err)
		}
	}
	return nil
}

// newJob registers the target's metrics, and returns a job that runs the target again after each failure.
func (target Target) newJob() leaderJob {
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"target": target.Name}, metrics.Registry)
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("kube_vip_balancer_sync_", labelled))
	up := factory.NewGauge(prometheus.GaugeOpts{
		Name: "connected", Help: "1 while this replica is keeping the target in step."})
	failures := factory.NewCounter(prometheus.CounterOpts{
		Name: "failures_total", Help: "Times that the target could not be read or written."})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "backlog", Help: "Objects that wait to be compared with the target."},
		func() float64 { return float64(target.Backlog()) })

	return func(ctx context.Context, failed func()) {
		logger := log.FromContext(ctx, "target", target.Name)
		for pause := firstRetry; ; pause = min(2*pause, slowestRetry) {
			var since time.Time
			err := target.Run(log.IntoContext(ctx, logger), func() {
				since = time.Now()
				up.Set(1)
				logger.Info("Connected")
			})
			up.Set(0)
			if ctx.Err() != nil {
				return
			}
			if !since.IsZero() && time.Since(since) > slowestRetry {
				pause = firstRetry
			}
			failures.Inc()
			logger.Error(err, "Out of step", "retryIn", pause.String())
			failed()
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}
}
