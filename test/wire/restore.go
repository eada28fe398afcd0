//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// etcdRestored moves the VIPs twice after a snapshot, whose priorities then want them back on n3. Revisions go back
// too, and neither the product nor kube-vip is told.
func etcdRestored(ctx context.Context, t *trial) error {
	defer t.removeSnapshot()
	if err := errors.Join(t.snapshotEtcd(), t.awaitRestOnN3(ctx)); err != nil {
		return fmt.Errorf("take a snapshot: %w", err)
	}
	for _, move := range []struct{ order, node string }{{n2First, n2}, {n1First, n1}} {
		if err := errors.Join(t.setPriorities(ctx, move.order), t.awaitServedBy(ctx, move.node)); err != nil {
			return err
		}
	}
	// kube-vip follows meanwhile.
	if err := bed.Sleep(ctx, t.handoverTime()); err != nil {
		return err
	}
	before, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	t.startMeasuring()
	if err := errors.Join(t.restoreEtcd(), t.awaitAllMembers(ctx)); err != nil {
		return fmt.Errorf("restore the snapshot: %w", err)
	}
	after, err := t.epochs(ctx)
	if err != nil {
		return err
	}
	for i, s := range t.services {
		if after[i] >= before[i] {
			return fmt.Errorf("the epoch of %s has not gone back: it was %d, and is %d", s.name, before[i], after[i])
		}
	}
	t.tell("  %+7.1f s  the epochs %v are back at %v\n", t.elapsed().Seconds(), before, after)
	return t.finishRecovering(ctx, n3)
}

func (t *trial) epochs(ctx context.Context) (epochs []int64, err error) {
	for _, s := range t.services {
		assignment, err := t.bed.Assignment(ctx, s.vips[0].String())
		if err != nil {
			return nil, err
		}
		epochs = append(epochs, assignment.Spec.Epoch)
	}
	return epochs, nil
}

func snapshotOf(m *bed.Member) string { return m.DataDir + ".snapshot" }

// snapshotEtcd freezes all members, so that the copies are those of one moment.
func (c *cluster) snapshotEtcd() (err error) {
	for _, m := range c.bed.Members {
		m.Etcd.Signal(syscall.SIGSTOP)
		defer m.Etcd.Signal(syscall.SIGCONT)
	}
	for _, m := range c.bed.Members {
		err = errors.Join(err, os.CopyFS(snapshotOf(m), os.DirFS(m.DataDir)))
	}
	return err
}

// restoreEtcd stops every API server first, as Kubernetes asks.
func (c *cluster) restoreEtcd() (err error) {
	for _, m := range c.bed.Members {
		m.APIServer.Kill()
	}
	for _, m := range c.bed.Members {
		m.Etcd.Kill()
		err = errors.Join(err, os.RemoveAll(m.DataDir), os.Rename(snapshotOf(m), m.DataDir))
	}
	for _, m := range c.bed.Members {
		err = errors.Join(err, m.Etcd.Start(), m.APIServer.Start())
	}
	return err
}

func (c *cluster) removeSnapshot() {
	for _, m := range c.bed.Members {
		_ = os.RemoveAll(snapshotOf(m))
	}
}
