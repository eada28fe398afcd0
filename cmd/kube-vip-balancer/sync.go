package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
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

func (f *syncFlags) replica(command *cobra.Command) observe.Replica {
	replica := observe.Replica{Namespace: f.namespace}
	if f.leaderElect {
		replica.Lease = "kube-vip-balancer-" + command.Name()
	}
	return replica
}

// serveSync leaves the manager's election off, because a sync runs its own.
func (f *syncFlags) serveSync(command *cobra.Command, caches cache.Options, setUp func(manager.Manager) error) error {
	return f.serve(command, manager.Options{Cache: caches}, setUp)
}
