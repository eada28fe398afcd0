// Package healer tests the healer's process against a real API server, under the shipped manifest's ServiceAccount.
// A healer acts on every node, so the tests take turns.
package healer

import (
	"context"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

var (
	cluster   *bed.Bed
	installed *bed.Companion
)

func TestMain(m *testing.M) {
	bedtest.Suite{Prepare: install}.Main(m)
}

func install(ctx context.Context, b *bed.Bed) (err error) {
	cluster = b
	installed, err = b.InstallCompanion(ctx, "healer")
	if err != nil {
		return err
	}
	return b.InstallRemediation(ctx)
}
