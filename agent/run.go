package agent

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// Config is all that an agent needs. Several can run in one process.
type Config struct {
	REST *rest.Config
	// Namespace holds the agents' Leases and the balancer's heartbeat.
	Namespace string
	decide.Options
	Network Network
	Pinger  Pinger
	Checker Checker
	Log     logr.Logger
	// Health serves /healthz and /readyz, and Metrics serves /metrics. Either may be nil.
	Health, Metrics net.Listener
}

// Run is the agent, until the context ends. It closes the Network, the Pinger and the Checker. It leaves its Lease
// and what is in force to the next agent on this node, unless the product is being uninstalled.
func Run(ctx context.Context, config Config) error {
	api, err := newAPIClient(config.REST)
	if err == nil {
		err = run(klog.NewContext(ctx, config.Log), config, api)
	}
	return errors.Join(err, config.Checker.Close(), config.Pinger.Close(), config.Network.Close())
}

func run(ctx context.Context, config Config, api *apiClient) error {
	defer api.abortConnections()
	l := newLoop(config, api)
	reporter := &reporter{api: api, namespace: config.Namespace, node: config.Node, log: config.Log}
	l.workers.Go(func() { api.watchAssignments(ctx, l) })
	l.workers.Go(func() { api.watchHeartbeat(ctx, config.Namespace, l) })
	l.workers.Go(func() {
		reporter.run(ctx, l.heartbeats, func(err error) {
			if err == nil {
				l.health.ready.Store(true)
			}
			l.post(ctx, func(time.Time) { l.apiAnswered(isAnswer(err)) })
		})
	})
	l.workers.Go(func() { serve(ctx, config.Health, l.health.handler()) })
	l.workers.Go(func() { serve(ctx, config.Metrics, l.metrics.handler()) })
	l.run(ctx)
	l.workers.Wait()
	if l.started && api.isUninstalled(ctx, len(l.screen.Names()) > 0) {
		config.Log.Info("The agent has lost its rights, as in an uninstall, so it removes all that it has put into force")
		return config.Network.Remove()
	}
	return nil
}
