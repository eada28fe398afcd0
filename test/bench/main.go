// Command bench measures the product's speed and memory on a real API server, each time beside a bare client's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

type options struct {
	services        int
	samples         int
	unrelatedPods   int
	peer            string
	peerTime        time.Duration
	scale, policies bool
	commands        bool
	nodes, sharers  int
}

func main() {
	var o options
	flag.IntVar(&o.services, "services", 1000, "Services in the large cluster; the small one has a tenth")
	flag.IntVar(&o.samples, "samples", 400, "single failovers, and Service creations, to time in each cluster")
	flag.IntVar(&o.unrelatedPods, "unrelated-pods", 30000, "pods to add to the large cluster at the end")
	flag.StringVar(&o.peer, "peer", "",
		"shell command of another balancer to measure; it finds the cluster in $KUBECONFIG")
	flag.DurationVar(&o.peerTime, "peer-time", time.Minute, "how long the peer gets to move all of a node's VIPs")
	flag.BoolVar(&o.scale, "scale", false, "measure one large spread group instead")
	flag.BoolVar(&o.policies, "policies", false, "measure 100 VIPPolicies over the large cluster instead")
	flag.BoolVar(&o.commands, "commands", false, "time the operator's commands beside kubectl instead")
	flag.IntVar(&o.nodes, "nodes", 1000, "with -scale, nodes in the large cluster")
	flag.IntVar(&o.sharers, "sharers", 300, "with -scale, Services to put on one address")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if o.scale {
		return runScale(ctx, o)
	}
	if o.commands {
		return runCommands(ctx, o)
	}
	if o.policies {
		return runPolicies(ctx, o)
	}
	// kube-vip's retry period is whole seconds, and here it is one round of renewals.
	if o.services <= 0 || o.services%(10*renewalsPerSecond) != 0 || o.samples < 2 {
		return fmt.Errorf("-services must be a multiple of %d, and -samples at least 2", 10*renewalsPerSecond)
	}
	fewer := o
	fewer.services, fewer.unrelatedPods = o.services/10, 0
	small, err := measure(ctx, fewer)
	if err != nil {
		return err
	}
	large, err := measure(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(printFigures(os.Stdout, small, large), printVerdicts(os.Stdout, small, large))
}

// figures are one cluster's results.
type figures struct {
	options
	admission admissionFigures
	rest      restFigures
	single    singleFigures
	mass      massFigures
	// memory is the peak up to the end of the failovers, and crowded the peak among the unrelated pods.
	memory, crowded memory
	peerFigures     peerFigures
}

func measure(ctx context.Context, o options) (f figures, err error) {
	f.options = o
	log.Printf("Starting a cluster with %d Services", o.services)
	s, err := newSite(ctx, o.services, roundFor(o.services))
	if err != nil {
		return f, err
	}
	defer s.stop()
	into := func(measure func(context.Context, *figures) error) func(context.Context) error {
		return func(ctx context.Context) error { return measure(ctx, &f) }
	}
	err = s.runSteps(ctx, []step{
		{"the start", true, func(ctx context.Context) error { return s.startProduct(ctx, "--leader-elect") }},
		{"admission", true, into(s.measureAdmission)},
		{"the product at rest", true, into(s.measureRest)},
		{"single failovers", true, into(s.measureSingle)},
		{"the failure of a node", true, into(s.measureMass)},
		{"the peer", o.peer != "", into(s.measurePeer)},
		{"memory among unrelated pods", o.unrelatedPods > 0, into(s.measureCrowded)},
	})
	return f, err
}
