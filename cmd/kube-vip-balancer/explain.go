package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newExplainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain SERVICE",
		Short: "Rank the nodes for a Service, and say what happens next",
		Example: `  kubectl vip explain web -n shop

  # What would happen if node-3 failed
  kubectl vip explain web -n shop --without-node node-3`,
		Args: oneService,
	}
	flags, newPrinter := newOperatorFlags(command), bindOutput(command)
	command.ValidArgsFunction = flags.completeServices
	without := command.Flags().StringSlice("without-node", nil, "suppose that these nodes have failed")
	completeFlag(command, "without-node", flags.completeNodes)
	flags.suffices = func(args []string) (string, error) {
		if len(*without) > 0 {
			return "", nil
		}
		key, err := flags.service(args[0])
		return key.Namespace, err
	}
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, args []string) error {
		key, err := flags.service(args[0])
		if err != nil {
			return err
		}
		explanation, err := live.Explain(ctx, key, *without)
		if err != nil {
			return err
		}
		return newPrinter().Print(explanation)
	})
	return command
}
