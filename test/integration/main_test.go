// Package integration tests the product binary against a real API server, under the shipped manifest's
// ServiceAccount and webhook rules, with stand-ins for kube-vip.
package integration

import (
	"context"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

var bedOptions = bed.Options{EndpointSlices: true, Audit: true}

// common runs the product with default flags. Tests share it, each with a namespace and nodes of its own.
var common struct {
	*bed.Bed
	webhook, balancer *bed.Product
}

func TestMain(m *testing.M) {
	bedtest.Suite{Options: bedOptions, Parallel: 10, Prepare: startProduct}.Main(m)
}

func startProduct(ctx context.Context, b *bed.Bed) (err error) {
	common.Bed = b
	common.webhook, err = b.StartWebhook(ctx)
	if err != nil {
		return err
	}
	common.balancer, err = b.StartBalancer(ctx)
	return err
}

// ownBed makes a test a parallel one, with a bed on which it starts and stops the product itself.
func ownBed(t *testing.T) *bed.Bed {
	t.Parallel()
	return bedtest.Start(t, bedOptions)
}
