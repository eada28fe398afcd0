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

// longAPIOutage outlasts every one of kube-vip's timings.
const longAPIOutage = 45 * time.Second

func apiStallsFor(outage time.Duration) script {
	return func(ctx context.Context, t *trial) error {
		t.startMeasuring()
		t.bed.APIServer.Signal(syscall.SIGSTOP)
		err := bed.Sleep(ctx, outage)
		t.bed.APIServer.Signal(syscall.SIGCONT)
		return errors.Join(err, t.finishUndisturbed(ctx))
	}
}

func apiRefuses(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.whileAPIRefuses(ctx, func() error { return t.sleepUntil(ctx, apiOutage) }); err != nil {
		return err
	}
	return t.finishUndisturbed(ctx)
}

// nodeDiesWithoutAPI kills n3 once kube-vip has given up every address, and goes on watching after the outage.
func nodeDiesWithoutAPI(ctx context.Context, t *trial) error {
	var notTakenOver error
	t.startMeasuring()
	err := t.whileAPIRefuses(ctx, func() error {
		err := errors.Join(t.sleepUntil(ctx, t.opts.timings.LeaseDuration), t.kill(n3), bed.Sleep(ctx, 2*restTime))
		notTakenOver = t.checkServedBy([]string{n2})
		return err
	})
	if err != nil {
		return err
	}
	err = t.finishMeasuring(ctx, ending{right: n2, watch: t.elapsed() + t.stillReady()})
	t.samples[servedMeanwhile] = []float64{oneIf(notTakenOver == nil)}
	return err
}

// whileAPIRefuses answers every packet to the API server with a reset, which ends open connections as well as new ones.
func (c *cluster) whileAPIRefuses(ctx context.Context, do func() error) error {
	rules := fmt.Sprintf(
		"chain in { type filter hook input priority 0; ip daddr %s tcp dport %s reject with tcp reset; }",
		controlPlaneAddress, c.apiPort)
	return withRules(nft, "ip", rules, func() error {
		if c.checkAPIReady(ctx) == nil {
			return errors.New("the API server still answers")
		}
		return do()
	})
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
	revived := make(chan error, 2)
	go func() { revived <- t.reviveProduct(ctx) }()
	go func() { revived <- t.startAgents(ctx) }()
	// n3 comes last, which gives the others their best chance to take its VIPs.
	for _, name := range nodeNames {
		errs = append(errs, t.nodes[name].kubelet.Revive(ctx), t.nodes[name].startKubeVIP(ctx))
	}
	if err := errors.Join(append(errs, <-revived, <-revived)...); err != nil {
		return err
	}
	return t.finishUndisturbed(ctx)
}

func (c *cluster) checkAPIReady(ctx context.Context) error {
	return c.bed.Clientset.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}
