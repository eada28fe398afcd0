// Command kube-vip-balancer puts each of kube-vip's Service VIPs on the node that its owner prefers.
package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
)

// version is set by the linker.
var version = "dev"

const (
	operatorGroup = "operator"
	serverGroup   = "server"

	exitRefused = 1
	exitFailed  = 2
)

func main() {
	root := newRootCommand()
	switch filepath.Base(os.Args[0]) {
	case "kubectl_complete-vip":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	case "kubectl-vip":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl vip"}
	}
	command, err := root.ExecuteContextC(signals.SetupSignalHandler())
	if err == nil {
		return
	}
	status, lines := exitFailed, strings.Split(strings.TrimSpace(err.Error()), "\n")
	if refusal, refused := errors.AsType[*report.Refusal](err); refused {
		status, lines = exitRefused, refusal.Reasons
	}
	// A server that has started has logged its error.
	if command == root || !command.SilenceErrors {
		prefix := "Error: "
		for _, line := range lines {
			report.Line(os.Stderr, "%s%s", prefix, strings.TrimSpace(line))
			prefix = "       "
		}
	}
	os.Exit(status)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kube-vip-balancer",
		Short: "Put each kube-vip Service VIP on the node that you prefer",
		Long: `Put each kube-vip Service VIP on the node that you prefer.

Exit status: 0 if all is well, 1 for a finding, a refusal or a timeout, 2 if the command could not run.`,
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddGroup(&cobra.Group{ID: operatorGroup, Title: "For operators:"})
	root.AddGroup(&cobra.Group{ID: serverGroup, Title: "In the cluster:"})
	root.AddCommand(newStatusCommand(), newExplainCommand(), newDoctorCommand(), newLintCommand(), newFailbackCommand())
	root.AddCommand(newMoveCommand(), newHistoryCommand(), newPlanCommand(), newReleaseCommand())
	root.AddCommand(newCordonCommand(), newUncordonCommand(), newDrainCommand(), newInventoryCommand())
	root.AddCommand(newWebhookCommand(), newBalancerCommand())
	root.AddCommand(newHealerCommand(), newConsulCommand(), newKafkaCommand())
	return root
}
