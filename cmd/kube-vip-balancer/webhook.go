package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/webhook"
)

func newWebhookCommand() *cobra.Command {
	var (
		common           serverFlags
		address, certDir string
	)
	command := &cobra.Command{
		Use:     "webhook",
		Short:   "Validate and default Services, and keep free Leases for the preferred node",
		Example: "  kube-vip-balancer webhook --cert-dir /etc/kube-vip-balancer/tls",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			host, portText, splitErr := net.SplitHostPort(address)
			port, portErr := strconv.ParseUint(portText, 10, 16)
			if splitErr != nil || portErr != nil || port == 0 {
				return fmt.Errorf(`--webhook-bind-address %q is not a host and port, such as ":9443"`, address)
			}
			options := manager.Options{
				Cache:         snapshot.CacheOptions(),
				WebhookServer: ctrlwebhook.NewServer(ctrlwebhook.Options{Host: host, Port: int(port), CertDir: certDir}),
			}
			return common.run(command, options, func(s *server) error {
				return errors.Join(webhook.Setup(s, s.cluster, s.synced), s.AddReadyzCheck("webhook", s.GetWebhookServer().StartedChecker()))
			})
		},
	}
	common.bind(command, ":8443", ":8081")
	command.Flags().StringVar(&address, "webhook-bind-address", ":9443", "address for admission requests")
	command.Flags().StringVar(&certDir, "cert-dir", "/etc/kube-vip-balancer/tls", "folder that holds tls.crt and tls.key")
	return command
}
