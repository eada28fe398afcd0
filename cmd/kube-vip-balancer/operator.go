package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// operatorFlags are the flags of the commands that an operator runs against a cluster.
type operatorFlags struct {
	connection        *genericclioptions.ConfigFlags
	allNamespaces     bool
	balancerNamespace string
	// onlyNodes is set for a command that needs nothing else of the cluster.
	onlyNodes bool
	// suffices returns the one namespace that the command can make do with, or "" if it needs the whole cluster.
	suffices func(args []string) (string, error)
}

// newOperatorFlags gives a command kubectl's connection flags.
func newOperatorFlags(command *cobra.Command) *operatorFlags {
	f := &operatorFlags{connection: genericclioptions.NewConfigFlags(true)}
	f.connection.CacheDir = nil
	connection := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	f.connection.AddFlags(connection)
	command.Flags().AddFlagSet(connection)
	listLast(command, connection)
	command.GroupID = operatorGroup
	command.ValidArgsFunction = cobra.NoFileCompletions
	completeFlag(command, "context", f.completeContexts)
	completeFlag(command, "namespace", f.completeNamespaces)
	return f
}

func (f *operatorFlags) bindAllNamespaces(command *cobra.Command) {
	command.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "report on all namespaces")
}

// bindOutput gives a command the flag -o, and returns how to get its printer.
func bindOutput(command *cobra.Command) func() *report.Printer {
	format := report.FormatTable
	command.Flags().VarP(&format, "output", "o", "table, json or yaml")
	formats := []string{"table", "json", "yaml"}
	completeFlag(command, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return func() *report.Printer { return report.NewPrinter(command.OutOrStdout(), format) }
}

func (f *operatorFlags) config() (*rest.Config, error) {
	// Failures come back as errors. The libraries' logs would only repeat them.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	config, err := f.connection.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: pass --kubeconfig, or set %s",
			clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = "kube-vip-balancer/" + version
	config.QPS, config.Burst = 100, 300
	return config, nil
}

// namespace returns the namespace to report on, or "" for all.
func (f *operatorFlags) namespace() (string, error) {
	if f.allNamespaces {
		return "", nil
	}
	namespace, _, err := f.connection.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// withCluster makes a command's RunE that first reads the cluster.
func (f *operatorFlags) withCluster(command *cobra.Command, run func(context.Context, *inspect.Live, []string) error) {
	command.Flags().StringVar(&f.balancerNamespace, "balancer-namespace", "",
		"namespace of the balancer (default: the one that its webhook configuration names)")
	completeFlag(command, "balancer-namespace", f.completeNamespaces)
	command.RunE = func(command *cobra.Command, args []string) error {
		config, err := f.config()
		if err != nil {
			return err
		}
		whole, abandon := context.WithCancel(command.Context())
		defer abandon()
		var live *inspect.Live
		if f.onlyNodes {
			live, err = inspect.FollowNodes(whole, config)
		} else {
			live, err = inspect.Follow(whole, config, f.balancerNamespace)
		}
		if apierrors.IsForbidden(err) && f.suffices != nil {
			abandon()
			if namespace, namespaceErr := f.suffices(args); namespaceErr == nil && namespace != "" {
				live, err = inspect.FollowNamespace(command.Context(), config, namespace)
			}
		}
		if err != nil {
			return err
		}
		return run(command.Context(), live, args)
	}
}

// service reads NAME, service/NAME as kubectl takes it, or NAMESPACE/NAME as our reports print it.
func (f *operatorFlags) service(typed string) (snapshot.Key, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	if prefix, rest, qualified := strings.Cut(name, "/"); qualified {
		if !slices.Contains([]string{"svc", "service", "services"}, prefix) {
			return snapshot.Key{Namespace: prefix, Name: rest}, nil
		}
		name = rest
	}
	namespace, err := f.namespace()
	return snapshot.Key{Namespace: namespace, Name: name}, err
}

// oneService is the Args of a command that takes a Service.
func oneService(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one Service, as in: %s web -n shop", command.CommandPath())
	}
	return nil
}
