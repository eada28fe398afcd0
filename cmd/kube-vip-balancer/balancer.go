package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/scrape"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

func newBalancerCommand() *cobra.Command {
	var (
		common      serverFlags
		options     balancer.Options
		agents      bool
		renewsToken bool
	)
	command := &cobra.Command{
		Use:   "balancer",
		Short: "Fail VIPs over and back",
		Example: `  # See from your own machine what would move, in the Services' Events
  kube-vip-balancer balancer --dry-run --leader-elect=false --metrics-bind-address=0 --health-probe-bind-address=0`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.RenewDeadline.Duration < 0 || options.RetryPeriod.Duration < 0 {
				return errors.New("--kube-vip-renew-deadline and --kube-vip-retry-period cannot be negative")
			}
			var b *balancer.Balancer
			cache := snapshot.CacheOptions(common.namespace)
			cache.DefaultWatchErrorHandler = func(ctx context.Context, reflector *toolscache.Reflector, err error) {
				b.Liveness.NoteAPITrouble()
				toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
			}
			common.failFast, options.Namespace, options.NoAgents = true, common.namespace, !agents
			setUp := func(mgr manager.Manager, watches *watch.Watches) (err error) {
				b, err = balancer.Setup(command.Context(), mgr, watches, options)
				if err != nil || !renewsToken {
					return err
				}
				renewer, err := scrape.NewRenewer(mgr.GetConfig(), common.namespace)
				if err != nil {
					return err
				}
				return mgr.Add(renewer)
			}
			return common.run(command, manager.Options{Cache: cache}, setUp)
		},
	}
	common.bind(command, ":8444", ":8082")
	flags := command.Flags()
	flags.BoolVar(&options.LeaderElect, "leader-elect", true, "act only while elected among the replicas")
	flags.BoolVar(&options.DryRun, "dry-run", false,
		"report moves as Events instead of making them, and keep the gate open")
	flags.BoolVar(&options.EarlyFailover, "early-failover", true,
		"probe kubelet ports, to fail over at once from a node that is off the network, and never to one")
	flags.BoolVar(&options.WithdrawPods, "withdraw-pods", true,
		"mark a dead node's pods as not ready, if they are behind a VIP under policy Cluster")
	flags.BoolVar(&agents, "agents", true, "have the node agents announce VIPs, wherever they run")
	flags.BoolVar(&options.IgnoreCordon, "ignore-cordon", false, "rank a cordoned node like any other")
	flags.StringSliceVar(&options.LeaseNamespaces, "lease-namespaces", nil,
		"namespaces whose Leases a Service of another namespace may name in kube-vip.io/leaseName")
	flags.DurationVar(&options.RenewDeadline.Duration, "kube-vip-renew-deadline", 0,
		"kube-vip's vip_renewdeadline (default: read from its pods)")
	flags.DurationVar(&options.RetryPeriod.Duration, "kube-vip-retry-period", 0,
		"kube-vip's vip_retryperiod (default: read from its pods or its renewals)")
	flags.BoolVar(&renewsToken, "renew-metrics-token", false,
		"keep a short-lived token in the Secret that the chart's ServiceMonitor names")
	return command
}
