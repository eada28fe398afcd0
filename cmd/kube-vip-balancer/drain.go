package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/drain"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newCordonCommand() *cobra.Command {
	return nodeCommand(&cobra.Command{
		Use:     "cordon NODE...",
		Short:   "Mark nodes unschedulable, which also ranks them below others for VIPs",
		Example: "  kubectl vip cordon node-3",
	}, &drain.Options{}, (*drain.Run).Cordon)
}

func newUncordonCommand() *cobra.Command {
	return nodeCommand(&cobra.Command{
		Use:     "uncordon NODE...",
		Short:   "Mark nodes schedulable, and let their VIPs return",
		Example: "  kubectl vip uncordon node-3",
	}, &drain.Options{}, (*drain.Run).Uncordon)
}

func newDrainCommand() *cobra.Command {
	var options drain.Options
	command := nodeCommand(&cobra.Command{
		Use:   "drain NODE...",
		Short: "Move the VIPs off nodes, and then evict their pods",
		Long: `Move the VIPs off nodes, and then evict their pods as kubectl drain does.
It prints the plan, and changes nothing if a VIP has nowhere to go or a pod cannot be evicted. It can be run again.`,
		Example: `  kubectl vip drain node-3 --ignore-daemonsets

  # Only print the plan
  kubectl vip drain node-3 --ignore-daemonsets --dry-run

  # Move the VIPs, and leave the pods
  kubectl vip drain node-3 --vips-only`,
	}, &options, (*drain.Run).Drain)
	flags, pods := command.Flags(), &options.Pods
	flags.BoolVar(&options.VIPsOnly, "vips-only", false, "stop before evicting")
	flags.BoolVar(&options.AllowStranded, "allow-stranded-vips", false,
		"go on although a VIP has nowhere to go, no balancer is running, or you may not read the VIPPolicies")
	flags.DurationVar(&options.Timeout, "timeout", 10*time.Minute, "how long the whole drain may take; 0 means no limit")
	flags.BoolVar(&pods.Force, "force", false, "also evict pods that have no controller")
	flags.BoolVar(&pods.IgnoreAllDaemonSets, "ignore-daemonsets", false, "leave the pods of DaemonSets, and go on")
	flags.BoolVar(&pods.DeleteEmptyDirData, "delete-emptydir-data", false,
		"also evict pods that have an emptyDir volume, whose data is lost")
	flags.IntVar(&pods.GracePeriodSeconds, "grace-period", -1,
		"seconds that each pod has to stop; negative means the pod's own")
	flags.StringVar(&pods.PodSelector, "pod-selector", "", "evict only the pods with these labels")
	flags.BoolVar(&pods.DisableEviction, "disable-eviction", false, "delete pods, which ignores disruption budgets")
	flags.IntVar(&pods.SkipWaitForDeleteTimeoutSeconds, "skip-wait-for-delete-timeout", 0,
		"do not wait for a pod that is this many seconds past its deletion time")
	flags.Int64Var(&pods.ChunkSize, "chunk-size", 500, "list pods in chunks of this size; 0 lists them at once")
	return command
}

func nodeCommand(command *cobra.Command, options *drain.Options,
	act func(*drain.Run, context.Context) error) *cobra.Command {
	flags := newOperatorFlags(command)
	flags.onlyNodes = command.Name() != "drain"
	command.ValidArgsFunction = flags.completeNodes
	options.DryRun = drain.DryRunNone
	command.Flags().StringVarP(&options.Selector, "selector", "l", "", "act on the nodes with these labels")
	command.Flags().VarPF(&options.DryRun, "dry-run", "",
		"change nothing: client, or server to have the API server judge each change").NoOptDefVal = string(drain.DryRunClient)
	command.Args = func(_ *cobra.Command, nodes []string) error {
		// The API server would take a blank selector for every node.
		options.Selector = strings.TrimSpace(options.Selector)
		if (len(nodes) == 0) == (options.Selector == "") {
			return errors.New("name the nodes, or give --selector, but not both")
		}
		return nil
	}
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, nodes []string) error {
		run, err := drain.New(ctx, live, nodes, *options, command.OutOrStdout())
		if err != nil {
			return err
		}
		return act(run, ctx)
	})
	return command
}
