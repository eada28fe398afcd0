package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show where each VIP is, and what is wrong with it",
		Example: `  # The Services of every namespace
  kubectl vip status -A

  # Follow a failover as it happens
  kubectl vip status -n shop --watch

  # How the VIPs are spread over the nodes of another cluster
  kubectl vip status --by-node --context edge`,
		Args: cobra.NoArgs,
	}
	flags, newPrinter := newOperatorFlags(command), bindOutput(command)
	flags.bindAllNamespaces(command)
	watch := command.Flags().BoolP("watch", "w", false, "go on, and print each change")
	byNode := command.Flags().Bool("by-node", false,
		"print a line for each node; covers all namespaces unless -n is given")
	flags.suffices = func([]string) (string, error) {
		if *byNode {
			return "", nil
		}
		return flags.namespace()
	}
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, _ []string) error {
		flags.allNamespaces = flags.allNamespaces || *byNode && !command.Flags().Changed("namespace")
		namespace, err := flags.namespace()
		if err != nil {
			return err
		}
		scope, printer := inspect.Scope{Namespace: namespace, Watch: *watch}, newPrinter()
		if err := live.Settle(ctx, scope.Covers); err != nil {
			return err
		}
		show := func() error {
			if *byNode {
				return printer.Print(live.Balance(scope))
			}
			return printer.Print(live.Status(scope))
		}
		if *watch {
			return live.Repeat(ctx, show)
		}
		return show()
	})
	return command
}
