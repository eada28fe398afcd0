package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// listLast has a command's help list kubectl's connection flags after its own, but for the two in daily use.
func listLast(command *cobra.Command, connection *pflag.FlagSet) {
	usage := (&cobra.Command{}).UsageFunc()
	command.SetUsageFunc(func(command *cobra.Command) error {
		rare := pflag.NewFlagSet("rare", pflag.ContinueOnError)
		connection.VisitAll(func(flag *pflag.Flag) {
			if flag.Name != "namespace" && flag.Name != "context" {
				rare.AddFlag(new(*flag))
				flag.Hidden = true
			}
		})
		err := usage(command)
		command.Printf("\nFlags for reaching the cluster, as kubectl has them:\n%s", rare.FlagUsages())
		return err
	})
}
