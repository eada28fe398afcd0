package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/peers"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	off   = "0"
	usage = `Answer ARP and NDP for the VIPs that the balancer gave this node, and keep it silent about the others.
It needs Linux, the node's network, and the capabilities NET_ADMIN and NET_RAW.

Usage:
  kube-vip-balancer-agent --node-name NAME [flags]

Flags:
`
)

type flags struct {
	decide.Options
	kubeconfig, namespace        string
	metricsAddress, probeAddress string
	logLevel                     slog.Level
	serviceCheck, version        bool
}

// parseFlags returns pflag.ErrHelp once it has written the help.
func parseFlags(args []string, help io.Writer) (f flags, err error) {
	set := pflag.NewFlagSet("kube-vip-balancer-agent", pflag.ContinueOnError)
	set.Usage = func() { _, _ = io.WriteString(help, usage+set.FlagUsages()) }
	set.StringVar(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	set.StringVar(&f.Node, "node-name", "", "name of this Node (required)")
	set.StringVar(&f.namespace, "namespace", record.AgentNamespace("kube-vip-balancer"), "namespace of the agents' Leases")
	set.StringVar(&f.metricsAddress, "metrics-bind-address", off, `address for /metrics, or "0" for none`)
	set.StringVar(&f.probeAddress, "health-probe-bind-address", "127.0.0.1:8447",
		`address for /healthz and /readyz, or "0" for none`)
	set.DurationVar(&f.TakeoverAfter, "takeover-after", 700*time.Millisecond,
		"how long a holder may be silent before its standby takes over; at least 0.1s")
	set.Float64Var(&f.ARPRate, "arp-rate", 0, "most announcements to send in a second, or 0 for no cap")
	set.BoolVar(&f.KeepConnections, "keep-connections", true,
		"after a planned move, pass open TCP connections on to the former holder")
	set.BoolVar(&f.serviceCheck, "service-check", true,
		"send TCP SYNs for the VIPs to the other nodes, to find one that answers for a VIP and does not serve it")
	set.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "least `level` to log: debug, info or error")
	set.BoolVar(&f.version, "version", false, "print the version")
	if err := set.Parse(args); err != nil || f.version {
		return f, err
	}
	if set.NArg() > 0 {
		return f, fmt.Errorf("unexpected argument %q", set.Arg(0))
	}
	return f, f.validate()
}

func (f flags) validate() (err error) {
	refuse := func(format string, args ...any) { err = errors.Join(err, fmt.Errorf(format, args...)) }
	if f.Node == "" {
		refuse("--node-name is required")
	} else if len(validation.IsDNS1123Subdomain(f.Node)) > 0 || f.Node == record.HeartbeatLease {
		refuse("--node-name: %q is not the name of a Node", f.Node)
	}
	if len(validation.IsDNS1123Label(f.namespace)) > 0 {
		refuse("--namespace: %q is not the name of a namespace", f.namespace)
	}
	if f.TakeoverAfter < peers.MinTakeoverAfter {
		refuse("--takeover-after must be at least %v, not %v", peers.MinTakeoverAfter, f.TakeoverAfter)
	}
	if f.ARPRate < 0 || math.IsNaN(f.ARPRate) || math.IsInf(f.ARPRate, 0) {
		refuse("--arp-rate must be a number of packets a second, or 0 for no cap, not %v", f.ARPRate)
	}
	checkAddress := func(name, address string) {
		if _, _, err := net.SplitHostPort(address); err != nil && address != off {
			refuse(`%s must be HOST:PORT, :PORT or "0", not %q`, name, address)
		}
	}
	checkAddress("--metrics-bind-address", f.metricsAddress)
	checkAddress("--health-probe-bind-address", f.probeAddress)
	return err
}
