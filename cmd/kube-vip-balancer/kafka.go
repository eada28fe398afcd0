package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/kafka"
)

func newKafkaCommand() *cobra.Command {
	var (
		common  syncFlags
		options kafka.Options
	)
	command := &cobra.Command{
		Use:   "kafka-sync",
		Short: "Announce pods and the holders of VIPs on Kafka topics",
		Example: `  kube-vip-balancer kafka-sync --brokers kafka-0:9092,kafka-1:9092

  # With TLS and SASL
  kube-vip-balancer kafka-sync --brokers kafka:9093 --tls-ca-file ca.crt \
    --sasl-mechanism SCRAM-SHA-512 --sasl-username sync --sasl-password-file password`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.Complete(); err != nil {
				return err
			}
			return common.serveSync(command, kafka.CacheOptions(common.namespace), func(mgr manager.Manager) error {
				return kafka.Setup(command.Context(), mgr, common.replica(command), options)
			})
		},
	}
	common.bindSync(command)
	flags, connection := command.Flags(), &options.Connection
	flags.StringSliceVar(&connection.Brokers, "brokers", nil, "host:port of one or more brokers (required)")
	flags.StringVar(&options.PodTopic, "pod-topic", "xos.kubernetes.pod-details",
		"topic for pod records, or empty for none")
	flags.StringVar(&options.VIPTopic, "vip-topic", "kube-vip-balancer.vips", "topic for VIP records, or empty for none")
	flags.StringVar(&options.ClusterName, "cluster-name", "",
		"tells this cluster's records from others' (default: the UID of the namespace kube-system)")
	flags.BoolVar(&options.Tombstones, "tombstones", false,
		"follow each deletion with a record without a value, so that compaction drops its key")
	flags.BoolVar(&connection.TLS, "tls", false, "connect over TLS; any of the --tls files implies it")
	flags.StringVar(&connection.CAFile, "tls-ca-file", "", "PEM certificates to trust (default: the system's)")
	flags.StringVar(&connection.CertFile, "tls-cert-file", "", "PEM client certificate")
	flags.StringVar(&connection.KeyFile, "tls-key-file", "", "PEM key of the client certificate")
	flags.StringVar(&connection.Mechanism, "sasl-mechanism", "", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	flags.StringVar(&connection.Username, "sasl-username", "", "SASL user (default: $"+kafka.UsernameVariable+")")
	flags.StringVar(&connection.PasswordFile, "sasl-password-file", "",
		"file with the SASL password (default: $"+kafka.PasswordVariable+")")
	flags.BoolVar(&connection.AllowPlaintextCredentials, "allow-plaintext-credentials", false,
		"use SASL PLAIN without TLS, which sends the password in the clear")
	return command
}
