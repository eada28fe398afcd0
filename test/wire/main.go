//go:build linux

// Command wire measures where VIPs really are while faults happen, with kube-vip alone and with the product,
// side by side. Truth is who answers ARP or NDP and what a client sees, not the Lease or an interface's addresses.
//
// It needs root. Every cluster lives in network namespaces that have no name and no link to the host's, so
// they vanish with their processes, and any number of runs can share a machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// The main thread must never be the one that enters another namespace: it stands for the process in /proc.
func init() { runtime.LockOSThread() }

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "wire:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	log.SetLogger(logr.Discard())
	opts, err := parseOptions()
	if err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errors.New("network namespaces need root")
	}
	if opts.workerDir != "" {
		return runWorker(ctx, opts)
	}

	dir, err := os.MkdirTemp("", "kube-vip-balancer-wire-")
	if err != nil {
		return err
	}
	if err := runSuite(ctx, opts, dir); err != nil {
		return fmt.Errorf("%w\nLogs and timelines are in %s", err, dir)
	}
	if opts.keepLogs {
		fmt.Println("Logs and timelines are in", dir)
		return nil
	}
	return os.RemoveAll(dir)
}

func runSuite(ctx context.Context, opts options, dir string) error {
	start := time.Now()
	fmt.Printf("%s (image tag %s) at %s, ARP every %s; 3 nodes, %d %s Services, priority %q\n",
		opts.kubeVIP, opts.imageTag, opts.timings, opts.arpRate, opts.services, opts.policy, priority)
	if opts.stock {
		fmt.Println("svc_election is off.")
	}
	if opts.shared {
		fmt.Println("Each Service has a twin on its address.")
	}
	opts.scenarios = skipImpossible(opts)
	if len(opts.scenarios) == 0 {
		return nil
	}
	results, err := runWorkers(ctx, opts, dir)
	fmt.Printf("\nThe run took %s. %s\n", time.Since(start).Round(time.Second), machineLoad())
	if !opts.outcomesOnly {
		fmt.Print("Medians, with the worst in brackets.\n\n")
		printTable(opts, results)
	}
	return errors.Join(err, judge(opts, results))
}

// machineLoad belongs beside the figures, since a busy machine stretches them.
func machineLoad() string {
	text, _ := os.ReadFile("/proc/loadavg")
	averages := strings.Fields(string(text))
	if len(averages) < 2 {
		return "The load is unknown."
	}
	return fmt.Sprintf("Load on %d cores: %s over 1 minute, %s over 5.", runtime.NumCPU(), averages[0], averages[1])
}
