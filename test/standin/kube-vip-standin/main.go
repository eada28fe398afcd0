//go:build linux

// Command kube-vip-standin runs the stand-in on a real interface. Like kube-vip it has the subcommands
// manager and version, and takes its settings from the environment.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func main() {
	switch strings.Join(os.Args[1:], " ") {
	case "version":
		fmt.Printf("Version:  %s\nBuild:    stand-in\n", standin.Version)
	case "manager", "manager " + standin.ServicesFlag:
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
	config, settingsErr := standin.ReadSettings(os.Getenv, os.Args)
	host, hostErr := os.Hostname()
	config.Node, config.Log = cmp.Or(config.Identity, strings.ToLower(host)), klog.Background()
	// kube-vip asks the network for this.
	config.Gateway, _ = netip.ParseAddr(os.Getenv("standin_upnp_gateway"))
	var apiErr, interfaceErr error
	config.API, apiErr = clientcmd.BuildConfigFromFlags("", filepath.Join(os.Getenv("HOME"), ".kube", "config"))
	config.Interface, interfaceErr = openInterface(cmp.Or(os.Getenv("vip_servicesinterface"), os.Getenv("vip_interface")))
	return config, errors.Join(settingsErr, hostErr, apiErr, interfaceErr)
}
