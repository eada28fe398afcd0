package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newHistoryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "history [SERVICE]",
		Short: "Show when VIPs moved or were on no node, why, and for how long",
		Example: `  kubectl vip history web -n shop
  # What happened to any VIP last night
  kubectl vip history -A --since 12h`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.Flags().Changed("all-namespaces") {
				return errors.New("name a Service, or give --all-namespaces, but not both")
			}
			return cobra.MaximumNArgs(1)(command, args)
		},
	}
	flags, newPrinter := newOperatorFlags(command), bindOutput(command)
	flags.bindAllNamespaces(command)
	command.ValidArgsFunction = flags.completeServices
	var age span
	command.Flags().Var(&age, "since", "show only what is newer than this, as in 24h or 7d (default: all that is kept)")
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, args []string) error {
		var since time.Time
		if age > 0 {
			// Stored times are rounded down.
			since = time.Now().Add(-time.Duration(age)).Truncate(time.Second)
		}
		if len(args) == 0 {
			namespace, err := flags.namespace()
			if err != nil {
				return err
			}
			return newPrinter().Print(live.History(inspect.Scope{Namespace: namespace}, since))
		}
		key, err := flags.service(args[0])
		if err != nil {
			return err
		}
		history, err := live.HistoryOf(ctx, key, since)
		if err != nil {
			return err
		}
		return newPrinter().Print(history)
	})
	return command
}
