package main

import (
	"cmp"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
)

func newHealerCommand() *cobra.Command {
	var (
		common              serverFlags
		path                string
		dryRun, leaderElect bool
	)
	command := &cobra.Command{
		Use:   "healer --config FILE",
		Short: "Find sick nodes, take their VIPs away, and have them repaired",
		Example: `  # See from your own machine what would be done, in the log
  kube-vip-balancer healer --config healer.yaml --dry-run --metrics-bind-address=0 --health-probe-bind-address=0`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := config.Load(path)
			if err != nil {
				return err
			}
			c.DryRun, c.LeaderElect = c.DryRun || dryRun, c.LeaderElect && leaderElect
			common.kubeconfig, common.apiServer = cmp.Or(common.kubeconfig, c.Kubernetes.Kubeconfig), c.Kubernetes.APIHost
			return common.serve(command, healer.ManagerOptions(c, common.namespace), func(mgr manager.Manager) error {
				return healer.Setup(command.Context(), mgr, c, common.namespace)
			})
		},
	}
	common.bind(command, ":8443", ":8081")
	flags := command.Flags()
	flags.StringVar(&path, "config", "", "the healer's config `file`; magnum-auto-healer's will do")
	flags.BoolVar(&dryRun, "dry-run", false, "log each step and write nothing, whatever the file says")
	flags.BoolVar(&leaderElect, "leader-elect", true,
		"act only while elected among the replicas, unless the file turns that off")
	cobra.CheckErr(command.MarkFlagRequired("config"))
	return command
}
