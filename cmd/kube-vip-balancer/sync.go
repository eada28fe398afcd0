package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// syncFlags are the flags that consul-sync and kafka-sync share.
type syncFlags struct {
	serverFlags
	leaderElect bool
}

func (f *syncFlags) bindSync(command *cobra.Command) {
	f.bind(command, ":8443", ":8081")
	command.Flags().BoolVar(&f.leaderElect, "leader-elect", true, "write only while elected among the replicas")
}

func (f *syncFlags) serveSync(command *cobra.Command, caches cache.Options, setUp func(manager.Manager) error) error {
	return f.serve(command, manager.Options{
		Cache:                         caches,
		LeaderElection:                f.leaderElect,
		LeaderElectionID:              "kube-vip-balancer-" + command.Name(),
		LeaderElectionNamespace:       f.namespace,
		LeaderElectionReleaseOnCancel: true,
	}, setUp)
}
