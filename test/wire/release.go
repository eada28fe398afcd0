//go:build linux

package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

var upgradeScenario = scenario{
	name: "upgrade", title: "Upgrade from a release", run: upgradesFromRelease, takes: 70 * time.Second,
	agentsOnly: true, needsRelease: true, agents: undisturbed,
}

// upgradesFromRelease begins just after a move, so that connections are being kept. It replaces the balancer and then
// one agent after another, so that old and new agents run side by side.
func upgradesFromRelease(ctx context.Context, t *trial) error {
	build, err := bed.ProductBinary()
	if err != nil {
		return err
	}
	for _, n := range t.nodes {
		err = errors.Join(err, n.wipe())
	}
	t.agentBinary = t.opts.release + "-agent"
	err = errors.Join(err, t.runProductFrom(ctx, t.opts.release), t.startAgents(ctx))
	t.agentBinary = ""
	if err != nil {
		return err
	}
	return afterAMove(ownFault("", "", 0, func(ctx context.Context, t *trial) error {
		err := t.runProductFrom(ctx, build)
		for _, name := range []string{n1, n2, n3} {
			err = errors.Join(err, bed.Sleep(ctx, alarmTime), t.replaceAgent(ctx, t.nodes[name]))
		}
		return errors.Join(err, bed.Sleep(ctx, goneLimit))
	}))[0].run(ctx, t)
}

func (t *trial) runProductFrom(ctx context.Context, binary string) error {
	err := t.endProduct(ctx, syscall.SIGTERM)
	for _, p := range t.product {
		p.Path = binary
	}
	return errors.Join(err, t.reviveProduct(ctx))
}
