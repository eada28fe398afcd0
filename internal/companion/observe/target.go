package observe

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const firstRetry, slowestRetry = 250 * time.Millisecond, 5 * time.Second

// Target is an outside system that is kept in step with the cluster.
type Target struct {
	// Name stands for it in logs and metrics.
	Name string
	// Run finds out what the target has, calls connected, and sends differences until something fails.
	// It is then run again, so a failure needs no other handling.
	Run func(ctx context.Context, connected func()) error
	// Backlog returns the number of objects that are waiting.
	Backlog func() int
}

// AddTarget syncs a target for as long as this replica is the elected one.
func (o *Observer) AddTarget(target Target) error {
	options := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "kube_vip_balancer_sync_" + name, Help: help, ConstLabels: prometheus.Labels{"target": target.Name}}
	}
	up := prometheus.NewGauge(prometheus.GaugeOpts(options("connected", "1 while this replica is keeping the target in step.")))
	failures := prometheus.NewCounter(prometheus.CounterOpts(options("failures_total", "Times that the target could not be read or written.")))
	backlog := prometheus.NewGaugeFunc(prometheus.GaugeOpts(options("backlog", "Objects that wait to be compared with the target.")),
		func() float64 { return float64(target.Backlog()) })
	logger := o.manager.GetLogger().WithValues("target", target.Name)

	return errors.Join(
		metrics.Registry.Register(up), metrics.Registry.Register(failures), metrics.Registry.Register(backlog),
		o.whenLeading(func(ctx context.Context) {
			for pause := firstRetry; ; pause = min(2*pause, slowestRetry) {
				var since time.Time
				err := target.Run(log.IntoContext(ctx, logger), func() {
					since = time.Now()
					up.Set(1)
					logger.Info("Connected")
				})
				if up.Set(0); ctx.Err() != nil {
					return
				}
				if !since.IsZero() && time.Since(since) > slowestRetry {
					pause = firstRetry
				}
				failures.Inc()
				logger.Error(err, "Out of step", "retryIn", pause.String())
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
				}
			}
		}),
	)
}
