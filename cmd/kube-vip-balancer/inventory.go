package main

import (
	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inventory"
)

func newInventoryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "inventory",
		Short: "Print the pod records that kafka-sync would send, with no broker",
		Example: `  # Every pod with its addresses, top controller and images
  kubectl vip inventory -A

  # The records of one namespace
  kubectl vip inventory -n shop -o json`,
		Args: cobra.NoArgs,
	}
	flags, newPrinter := newOperatorFlags(command), bindOutput(command)
	flags.bindAllNamespaces(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := flags.config()
		if err != nil {
			return err
		}
		namespace, err := flags.namespace()
		if err != nil {
			return err
		}
		records, err := inventory.Take(command.Context(), config, namespace)
		if err != nil {
			return err
		}
		return newPrinter().Print(records)
	}
	return command
}
