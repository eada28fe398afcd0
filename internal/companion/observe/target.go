package observe

import (
	"context"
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
	// It is then run again, so a failure needs no other handling.
	Run func(ctx context.Context, connected func()) error
	// Backlog returns the number of objects that are waiting.
	Backlog func() int
}

// AddTarget syncs a target for as long as this replica is the elected one.
func (o *Observer) AddTarget(target Target) error {
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"target": target.Name}, metrics.Registry)
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("kube_vip_balancer_sync_", labelled))
	up := factory.NewGauge(prometheus.GaugeOpts{
		Name: "connected", Help: "1 while this replica is keeping the target in step."})
	failures := factory.NewCounter(prometheus.CounterOpts{
		Name: "failures_total", Help: "Times that the target could not be read or written."})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "backlog", Help: "Objects that wait to be compared with the target."},
		func() float64 { return float64(target.Backlog()) })
	logger := o.manager.GetLogger().WithValues("target", target.Name)

	return o.whenLeading(func(ctx context.Context) {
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
	})
}
