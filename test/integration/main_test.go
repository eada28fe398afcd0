// Package integration tests the product binary against a real API server, under the shipped manifest's
// ServiceAccount and webhook rules, with stand-ins for kube-vip.
package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// common runs the product with default flags. Tests share it, each with a namespace and nodes of its own.
var common struct {
	*bed.Bed
	webhook, balancer *bed.Product
}

func TestMain(m *testing.M) {
	// The tests mostly wait on kube-vip's timers, so the number of cores is too low a limit.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	log.SetLogger(logr.Discard())
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if common.Bed, err = bed.Start(ctx, bed.Options{EndpointSlices: true}); err != nil {
		return 0, err
	}
	defer common.Stop()
	if common.webhook, err = common.StartWebhook(ctx); err != nil {
		return 0, err
	}
	if common.balancer, err = common.StartBalancer(ctx); err != nil {
		return 0, err
	}
	if code = m.Run(); code != 0 {
		common.KeepLogs()
		fmt.Println("The shared bed's logs are in", common.Dir)
	}
	return code, nil
}
