// Command kube-vip-balancer puts each of kube-vip's Service VIPs on the node that its owner prefers.
package main

import (
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
)

// version is set by the linker.
var version = "dev"

// companions are the subcommands that run as Deployments of their own.
var companions []*cobra.Command

func main() {
	root := &cobra.Command{
		Use:          "kube-vip-balancer",
		Short:        "Put each kube-vip Service VIP on the node that you prefer",
		Version:      version,
		SilenceUsage: true,
	}
	root.AddCommand(newWebhookCommand(), newBalancerCommand())
	root.AddCommand(companions...)
	if root.ExecuteContext(signals.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}
