package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newReleaseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "release",
		Short: "Leave every VIP to kube-vip at once, in an emergency",
		Long: "Have the agents stop answering and fencing, so that kube-vip alone announces every VIP. Hard rules still " +
			"hold.\nStop the balancers first, since one that runs gives the VIPs to the agents again.",
		Example: "  kubectl -n kube-vip-balancer scale deployment kube-vip-balancer --replicas=0\n  kubectl vip release",
		Args:    cobra.NoArgs,
	}
	newOperatorFlags(command).withCluster(command, func(ctx context.Context, live *inspect.Live, _ []string) error {
		return live.Release(ctx, command.OutOrStdout())
	})
	return command
}
