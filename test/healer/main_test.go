// Package healer tests the healer's process against a real API server, under the shipped manifest's ServiceAccount.
// A healer acts on every node, so the tests take turns.
package healer

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

var (
	cluster   *bed.Bed
	installed *bed.Companion
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	if err := runOnBed(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnBed(ctx context.Context, m *testing.M) (err error) {
	if cluster, err = bed.Start(ctx, bed.Options{}); err != nil {
		return err
	}
	defer cluster.Stop()
	if installed, err = cluster.InstallCompanion(ctx, "healer"); err != nil {
		return err
	}
	if err := cluster.InstallRemediation(ctx); err != nil {
		return err
	}
	m.Run()
	return nil
}
