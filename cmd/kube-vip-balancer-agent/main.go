// Command kube-vip-balancer-agent answers for the VIPs that the balancer has given to its node, and keeps the node
// silent about the others.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// version is set by the linker.
var version = "dev"

const exitFailed = 2

func main() {
	f, err := parseFlags(os.Args[1:], os.Stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(exitFailed)
	}
	if f.version {
		fmt.Println("kube-vip-balancer-agent version", version)
		return
	}
	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: f.logLevel}))
	klog.SetLogger(log)
	log.Info("Starting", "command", "agent", "version", version, "node", f.Node)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, f, log); err != nil {
		log.Error(err, "Stopping")
		os.Exit(exitFailed)
	}
}
