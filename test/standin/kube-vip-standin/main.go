//go:build linux

// Command kube-vip-standin runs the stand-in on a real interface. Like kube-vip it has the subcommands
// manager and version, and takes its settings from the environment.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func main() {
	switch strings.Join(os.Args[1:], " ") {
	case "version":
		fmt.Printf("Version:  %s\nBuild:    stand-in\n", standin.Version)
	case "manager":
		if err := manage(); err != nil {
			fmt.Fprintln(os.Stderr, "kube-vip-standin:", err)
			os.Exit(1)
		}
	default:
		fmt.Fprintln(os.Stderr, "usage: kube-vip-standin manager|version")
		os.Exit(2)
	}
}

func manage() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	config, err := configFromEnv()
	if err != nil {
		return err
	}
	kubeVIP, err := standin.Start(ctx, config)
	if err != nil {
		return err
	}
	<-ctx.Done()
	kubeVIP.Stop()
	return nil
}

func configFromEnv() (standin.Config, error) {
	config := standin.Config{
		Namespace:      os.Getenv("svc_namespace"),
		GlobalElection: os.Getenv("svc_election") != "true",
		Log:            klog.Background(),
	}
	for _, name := range []string{"vip_arp", "svc_enable"} {
		if os.Getenv(name) != "true" {
			return config, fmt.Errorf("%s must be true: the stand-in imitates no other mode", name)
		}
	}
	setting := func(name string) string { return cmp.Or(os.Getenv(name), standin.DefaultTimings.Env()[name]) }

	var hostErr, timingsErr, rateErr, apiErr, interfaceErr error
	if config.Node = os.Getenv("vip_nodename"); config.Node == "" {
		config.Node, hostErr = os.Hostname()
	}
	config.Node = strings.ToLower(config.Node)
	config.Timings, timingsErr = standin.ParseTimings(
		setting("vip_leaseduration") + "/" + setting("vip_renewdeadline") + "/" + setting("vip_retryperiod"))
	if milliseconds := os.Getenv("vip_arpRate"); milliseconds != "" {
		config.ARPRate, rateErr = time.ParseDuration(milliseconds + "ms")
	}
	config.API, apiErr = clientcmd.BuildConfigFromFlags("", filepath.Join(os.Getenv("HOME"), ".kube", "config"))
	config.Interface, interfaceErr = openInterface(os.Getenv("vip_interface"))
	return config, errors.Join(hostErr, timingsErr, rateErr, apiErr, interfaceErr)
}
