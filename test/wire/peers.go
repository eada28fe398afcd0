//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// peerPaths are the user's copies of the programs to compare with. Any may be empty.
type peerPaths struct {
	keepalived, speaker, speakerCRDs, bird string
}

func (p peerPaths) lacks(c column) bool {
	return (c == keepalived || c == fastKeepalived) && p.keepalived == "" || c == metalLB && p.speaker == ""
}

func (p peerPaths) validate() (err error) {
	if p.speaker != "" && p.speakerCRDs == "" {
		return errors.New("MetalLB's speaker needs the folder of its CRDs: set METALLB_CRDS")
	}
	for _, path := range []string{p.keepalived, p.speaker, p.speakerCRDs, p.bird} {
		if path != "" {
			_, statErr := os.Stat(path)
			err = errors.Join(err, statErr)
		}
	}
	return err
}

// startPeer runs the column's program on every node, in place of kube-vip, and waits until they agree on n3.
func (t *trial) startPeer(ctx context.Context) error {
	if t.column == metalLB {
		if err := t.createServices(ctx); err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(nodeNames) {
		if err := t.startPeerOn(t.nodes[name]); err != nil {
			return err
		}
	}
	// A node that had not heard of n3 by then would answer too. The random part varies the phase of their timers.
	agreed := restTime + rand.N(time.Second)
	return bed.Until(ctx, t.settleTimeout(), func() error {
		return bed.Throughout(ctx, agreed, func() error { return t.checkServedBy([]string{n3}) })
	})
}

func (t *trial) startPeerOn(n *node) error {
	prepare := t.keepalivedOn
	if t.column == metalLB {
		prepare = t.speakerOn
	}
	process, err := prepare(n)
	if err != nil {
		return err
	}
	n.peer, process.BeforeStart = process, n.boot
	return process.Start()
}
