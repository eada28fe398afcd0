package main

import (
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/consul"
)

func newConsulCommand() *cobra.Command {
	var (
		common  syncFlags
		options consul.Options
	)
	command := &cobra.Command{
		Use:   "consul-sync",
		Short: "Keep Services, their VIPs and pods in Consul's catalog",
		Long: `Keep Services, their VIPs and pods in Consul's catalog, as their SERVICE_<port>_* keys ask.

Consul is found as its own command finds it: CONSUL_HTTP_ADDR, CONSUL_HTTP_TOKEN or CONSUL_HTTP_TOKEN_FILE,
CONSUL_CACERT, CONSUL_CLIENT_CERT, CONSUL_CLIENT_KEY and the other CONSUL_* variables.`,
		Example: "  CONSUL_HTTP_ADDR=https://consul.example.com:8501 kube-vip-balancer consul-sync --cluster-name edge",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.Complete(); err != nil {
				return err
			}
			return common.serveSync(command, consul.CacheOptions(common.namespace), func(mgr manager.Manager) error {
				return consul.Setup(command.Context(), mgr, common.replica(command), options)
			})
		},
	}
	common.bindSync(command)
	flags := command.Flags()
	flags.StringVar(&options.ClusterName, "cluster-name", "",
		"register under the node k8s-`NAME` (default: the UID of the namespace kube-system)")
	flags.StringSliceVar(&options.AllowNamespaces, "allow-namespaces", nil,
		"register from these namespaces only (default: all)")
	flags.StringSliceVar(&options.DenyNamespaces, "deny-namespaces", nil,
		"register nothing from these namespaces, even if they are allowed")
	flags.StringSliceVar(&options.SharedServices, "shared-services", nil,
		"names, or patterns such as web-*, that any namespace may join (default: a name is its first namespace's)")
	flags.DurationVar(&options.ResyncInterval, "resync-interval", time.Minute,
		"how often the catalog is read back and repaired")
	flags.BoolVar(&options.AllowPlaintextCredentials, "allow-plaintext-credentials", false,
		"send the token or password to another host without TLS")
	return command
}
