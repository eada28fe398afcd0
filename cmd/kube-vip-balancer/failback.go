package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newFailbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "failback SERVICE",
		Short:   "Return a VIP to its preferred node now",
		Long:    "Return a VIP to its preferred node now, whatever its kubeVipBalanceFailback says.",
		Example: "  kubectl vip failback web -n shop",
		Args:    oneService,
	}
	flags := newOperatorFlags(command)
	command.ValidArgsFunction = flags.completeServices
	timeout := command.Flags().Duration("timeout", time.Minute, "how long to wait for the move; 0 means no limit")
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, args []string) error {
		key, err := flags.service(args[0])
		if err != nil {
			return err
		}
		return live.Failback(ctx, key, *timeout, command.OutOrStdout())
	})
	return command
}
