// Package bedtest joins the bed to the testing package, for every suite that stands on it.
package bedtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A Suite is a package's tests on one bed.
type Suite struct {
	Options bed.Options
	// Parallel replaces the number of cores as the default of -parallel, for tests that mostly wait.
	Parallel int
	// Prepare gets the bed before the first test.
	Prepare func(context.Context, *bed.Bed) error
}

// Main is a TestMain. If a test fails, the bed's logs are kept.
func (s Suite) Main(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := s.run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (s Suite) run(ctx context.Context, m *testing.M) error {
	if s.Parallel > 0 {
		if err := flag.Set("test.parallel", strconv.Itoa(s.Parallel)); err != nil {
			return err
		}
	}
	flag.Parse()
	b, err := bed.Start(ctx, frugalUnlessMeasured(s.Options))
	if err != nil {
		return err
	}
	defer b.Stop()
	if err := s.Prepare(ctx, b); err != nil {
		return err
	}
	if m.Run() != 0 {
		b.KeepLogs()
		return errors.New("the shared bed's logs are in " + b.Dir)
	}
	return nil
}

// Start returns a bed for one test. If the test fails, its logs are kept.
func Start(t testing.TB, options bed.Options) *bed.Bed {
	t.Helper()
	log.SetLogger(logr.Discard())
	b, err := bed.Start(t.Context(), frugalUnlessMeasured(options))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			b.KeepLogs()
			t.Log("Logs are in", b.Dir)
		}
		b.Stop()
	})
	return b
}

// frugalUnlessMeasured slows the control plane down to save CPU time, except where that would distort a measurement:
// in benchmarks, and in tests with real pods.
func frugalUnlessMeasured(options bed.Options) bed.Options {
	options.Frugal = !runsBenchmarks() && !options.RealPods
	return options
}

func runsBenchmarks() bool { return flag.Lookup("test.bench").Value.String() != "" }
