// Command demo shows the product at work on a real control plane, with stand-ins for kube-vip and the nodes.
// It needs no root, and fails if a step does not happen.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster running until Ctrl-C, and print its kubeconfig")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run(keep bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	fmt.Println("Starting a real etcd, kube-apiserver and EndpointSlice controller on 127.0.0.1.")
	b, err := bed.Start(ctx, bed.Options{EndpointSlices: true})
	if err != nil {
		return err
	}
	defer b.Stop()

	d := &demo{bed: b, nodes: map[string]*bed.Node{}}
	if err := d.play(ctx); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted: %w", ctx.Err())
		}
		b.KeepLogs()
		return fmt.Errorf("%w\nThe logs are in %s", err, b.Dir)
	}
	if keep {
		return d.stayUp(ctx)
	}
	fmt.Println("\nDone. `make demo KEEP=1` leaves the cluster running for kubectl.")
	return nil
}

func (d *demo) stayUp(ctx context.Context) error {
	if err := d.nodes[second].Revive(ctx); err != nil {
		return err
	}
	if err := d.startNode(ctx, second); err != nil {
		return err
	}
	fmt.Printf(`
%[1]s is back, and the cluster runs until Ctrl-C. Moves will show here. In another terminal, try:

    export KUBECONFIG=%[2]s
    kubectl get vipassignments
    kubectl get vipassignments --output yaml
    kubectl get nodes,services,leases,events
    kubectl annotate service %[3]s --overwrite %[4]s='%[5]s, *'

After "make install":

    kubectl vip status
    kubectl vip drain %[5]s --vips-only
    kubectl vip uncordon %[5]s

`, second, d.bed.Kubeconfig, serviceName, bed.PriorityAnnotation, third)
	for bed.Sleep(ctx, reportInterval) == nil {
		d.report(ctx)
	}
	return nil
}
