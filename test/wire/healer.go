//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	healthPort = 10256
	rebootTime = 10 * time.Second
)

// The repair is due long before a handover can end, so only the healer's wait for the VIPs prevents an outage.
var healerConfig = fmt.Sprintf(`monitor-interval: 2s
recheck-interval: 1s
check-delay-after-add: 0s
healthy-duration: 5s
healthcheck: {worker: [{type: Endpoint, params: {protocol: http, port: %d, unhealthy-duration: 3s}}]}
`, healthPort) + bed.RemediationConfig

// healerRepairs plays the remediator too: it reboots n3 when a remediation asks for that, and the reboot cures it.
func healerRepairs(ctx context.Context, t *trial) error {
	var sick atomic.Bool
	for _, n := range t.nodes {
		server, err := n.serveHealth(func() bool { return n.name != n3 || !sick.Load() })
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
	}
	healer, err := t.startHealer(ctx)
	if err != nil {
		return err
	}
	defer healer.Kill()
	if err := errors.Join(t.startOnPreferredNode(ctx), t.makeDrainable(ctx, n3)); err != nil {
		return err
	}

	stopKubelet := t.endEvictedPods(ctx, n3)
	t.startMeasuring()
	sick.Store(true)
	remediation := bed.Remediation(n3)
	err = healer.WaitUntil(ctx, func() error {
		return t.bed.Client.Get(ctx, client.ObjectKeyFromObject(remediation), remediation)
	})
	untilRepair, onN3 := t.elapsed(), t.sampleHolder(n3)
	if err := errors.Join(err, stopKubelet(), t.checkEmptied(ctx, n3), t.reboot(ctx, t.nodes[n3])); err != nil {
		return err
	}
	sick.Store(false)
	err = errors.Join(
		t.bed.ConcludeRemediation(ctx, n3, true, "rebooted"),
		healer.WaitUntil(ctx, func() error { return t.checkSchedulable(ctx, n3) }),
	)
	if err := errors.Join(err, t.rescheduleOn(ctx, n3)); err != nil {
		return err
	}
	err = t.finishMeasuring(ctx, ending{right: n3})
	t.samples[leftBehind], t.samples[elapsed] = onN3, []float64{untilRepair.Seconds()}
	return err
}

func (t *trial) startHealer(ctx context.Context) (*bed.Product, error) {
	config := filepath.Join(t.bed.Dir, "healer.yaml")
	installed, err := t.bed.InstallCompanion(ctx, "healer")
	err = errors.Join(err, t.bed.InstallRemediation(ctx), os.WriteFile(config, []byte(healerConfig), 0o600))
	if err != nil {
		return nil, err
	}
	healer, err := installed.New(nil, "--config="+config, "--leader-elect")
	if err != nil {
		return nil, err
	}
	return healer, healer.Restart(ctx)
}

func (n *node) serveHealth(healthy func() bool) (*http.Server, error) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	return server, n.inside(func() error {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: healthPort})
		if err == nil {
			go func() { _ = server.Serve(listener) }()
		}
		return err
	})
}

func (t *trial) reboot(ctx context.Context, n *node) error {
	return errors.Join(
		n.die(), bed.Sleep(ctx, rebootTime),
		n.plugIn(), n.kubelet.Revive(ctx), n.startKubeVIP(ctx), t.startAgents(ctx),
	)
}
