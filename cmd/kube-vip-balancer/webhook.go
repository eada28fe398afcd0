package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/kube-vip-balancer/kube-vip-balancer/certs"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
	"github.com/kube-vip-balancer/kube-vip-balancer/webhook"
)

func newWebhookCommand() *cobra.Command {
	var (
		common                        serverFlags
		address, certDir, certificate string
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
			var serving *certs.Serving
			useServing := func(config *tls.Config) { serving.Configure(config) }
			options := manager.Options{
				Cache: snapshot.CacheOptions(common.namespace),
				WebhookServer: webhook.NewServer(ctrlwebhook.Options{
					Host: host, Port: int(port), TLSOpts: []func(*tls.Config){useServing},
				}),
			}
			return common.run(command, options, func(mgr manager.Manager, watches *watch.Watches) (err error) {
				serving, err = certs.Load(clock.RealClock{}, certDir)
				if err != nil {
					return err
				}
				cluster := snapshot.New(clock.RealClock{}, common.namespace, nil)
				return errors.Join(
					cluster.Watch(command.Context(), watches, append(snapshot.Kinds(), snapshot.OwnKinds()...)...),
					addCertificate(mgr, serving, client.ObjectKey{Namespace: common.namespace, Name: certificate}),
					webhook.Setup(mgr, cluster, watches.Synced),
					mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
				)
			})
		},
	}
	common.bind(command, ":8443", ":8081")
	flags := command.Flags()
	flags.StringVar(&address, "webhook-bind-address", ":9443", "address for admission requests")
	flags.StringVar(&certDir, "cert-dir", "/etc/kube-vip-balancer/tls", "folder that holds tls.crt and tls.key")
	flags.StringVar(&certificate, "certificate", "kube-vip-balancer-webhook",
		"cert-manager Certificate whose status is logged when a renewal is overdue")
	return command
}

func addCertificate(mgr manager.Manager, serving *certs.Serving, certificate client.ObjectKey) error {
	return errors.Join(
		mgr.Add(serving),
		mgr.AddReadyzCheck("certificate", serving.Check),
		metrics.Registry.Register(serving),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			serving.ReportOverdue(ctx, func(ctx context.Context) (certs.Status, error) {
				return certs.ReadStatus(ctx, mgr.GetConfig(), certificate)
			})
			return nil
		})),
	)
}
