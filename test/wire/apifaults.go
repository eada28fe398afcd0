//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// apiOutage is within kube-vip's default renew deadline, so kube-vip alone sits it out.
const apiOutage = 7 * time.Second

func apiStalls(ctx context.Context, t *trial) error {
	t.startMeasuring()
	t.bed.APIServer.Signal(syscall.SIGSTOP)
	err := bed.Sleep(ctx, apiOutage)
	t.bed.APIServer.Signal(syscall.SIGCONT)
	return errors.Join(err, t.finishUndisturbed(ctx))
}

// apiRefuses answers every packet to the API server with a reset, which ends open connections as well as new ones.
func apiRefuses(ctx context.Context, t *trial) error {
	t.startMeasuring()
	err := nft(fmt.Sprintf(`table ip refuse {
		chain in { type filter hook input priority 0; ip daddr %s tcp dport %s reject with tcp reset; }
	}`, controlPlaneAddress, t.apiPort))
	if err != nil {
		return err
	}
	if t.checkAPIReady(ctx) == nil {
		return errors.New("the API server still answers")
	}
	if err := errors.Join(t.sleepUntil(ctx, apiOutage), nft("delete table ip refuse")); err != nil {
		return err
	}
	return t.finishUndisturbed(ctx)
}

// coldStart cuts the power to all but etcd's data. Once the API server is back, everything else starts at once.
func coldStart(ctx context.Context, t *trial) error {
	t.bed.APIServer.Kill()
	errs := []error{t.endProduct(ctx, syscall.SIGKILL)}
	for _, n := range t.nodes {
		errs = append(errs, n.kubelet.Die(), n.wipe())
	}
	// Long enough for every Lease and heartbeat to look stale.
	errs = append(errs, bed.Sleep(ctx, t.opts.timings.LeaseDuration), t.bed.APIServer.Start())
	errs = append(errs, t.bed.APIServer.WaitUntil(ctx, func() error { return t.checkAPIReady(ctx) }))
	if err := errors.Join(errs...); err != nil {
		return err
	}

	t.startMeasuring()
	revived := make(chan error, 1)
	go func() { revived <- t.reviveProduct(ctx) }()
	// n3 comes last, which gives the others their best chance to take its VIPs.
	for _, name := range nodeNames {
		errs = append(errs, t.nodes[name].kubelet.Revive(ctx), t.nodes[name].startKubeVIP(ctx))
	}
	if err := errors.Join(append(errs, <-revived)...); err != nil {
		return err
	}
	return t.finishUndisturbed(ctx)
}

func (c *cluster) checkAPIReady(ctx context.Context) error {
	return c.bed.Clientset.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}
