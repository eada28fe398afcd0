// Package syncs is what the tests of consul-sync and kafka-sync share, and tests the two together.
package syncs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	patience = 90 * time.Second
	// requireVariable makes a missing program a failure.
	requireVariable = "KUBE_VIP_BALANCER_REQUIRE_PROGRAMS"
)

var shared struct {
	*bed.Bed
	consul, kafka *bed.Companion
}

// Main is a TestMain. It runs the tests on one bed that has the manifests of both syncs.
func Main(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// The tests mostly wait, so the number of cores is too low a limit.
	err := flag.Set("test.parallel", "5")
	code := 1
	if err == nil {
		code, err = run(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if shared.Bed, err = bed.Start(ctx, bed.Options{}); err != nil {
		return 1, err
	}
	defer shared.Stop()
	if shared.consul, err = shared.InstallCompanion(ctx, "consul-sync"); err != nil {
		return 1, err
	}
	if shared.kafka, err = shared.InstallCompanion(ctx, "kafka-sync"); err != nil {
		return 1, err
	}
	if code = m.Run(); code != 0 {
		shared.KeepLogs()
		fmt.Println("The logs are in", shared.Dir)
	}
	return code, nil
}

// Site is one test's namespace on the shared bed.
type Site struct {
	testing.TB
	*bed.Bed
	Namespace string
}

// NewSite makes a namespace.
func NewSite(t testing.TB) *Site {
	s := &Site{TB: t, Bed: shared.Bed}
	var err error
	s.Namespace, err = s.AddNamespace(t.Context(), "site")
	s.Must(err)
	return s
}

// Must ends the test on an error.
func (s *Site) Must(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

// Eventually waits for check to pass.
func (s *Site) Eventually(check func() error) {
	s.Helper()
	s.Must(bed.Until(s.Context(), patience, check))
}

// Differs returns an error that shows how got differs from want. Empty is the same as nil.
func Differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("-want +got:\n%s", diff[:min(len(diff), 4000)])
	}
	return nil
}

// Program returns the path of a program that Go cannot build, or leaves the test out.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
	case os.Getenv(requireVariable) == "1":
		t.Fatalf("%s is not on PATH, and %s=1", name, requireVariable)
	default:
		t.Skipf("left out, because %s is not on PATH", name)
	}
	return path
}

// File writes a temporary file.
func (s *Site) File(content string) string {
	path := filepath.Join(s.TempDir(), "file")
	s.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Sync is a process of consul-sync or kafka-sync.
type Sync struct {
	*bed.Product
	site *Site
}

func (s *Site) newSync(companion *bed.Companion, env, flags []string) *Sync {
	s.Helper()
	product, err := companion.New(env, flags...)
	s.Must(err)
	s.Cleanup(func() {
		if product.Kill(); s.Failed() {
			s.Log("The sync's log is", product.LogPath)
		}
	})
	return &Sync{product, s}
}

// Run starts the sync, or kills it and starts it again, and returns it once it is ready.
func (p *Sync) Run() *Sync {
	p.site.Helper()
	p.site.Must(p.Restart(p.site.Context()))
	return p
}

// Metric returns the sum of a metric of ours, without its prefix.
func (p *Sync) Metric(name string, labels ...string) float64 {
	p.site.Helper()
	metrics, err := p.Metrics(p.site.Context())
	p.site.Must(err)
	return metrics.Sum("kube_vip_balancer_"+name, labels...)
}

// AwaitLog waits for a text in the log.
func (p *Sync) AwaitLog(text string) {
	p.site.Helper()
	p.site.Eventually(func() error {
		if !strings.Contains(p.Logs(), text) {
			return fmt.Errorf("%q is not in the log:\n%s", text, p.Logs())
		}
		return nil
	})
}

// Refuses checks that the sync ends at once, with a message that has text.
func (p *Sync) Refuses(text string) {
	p.site.Helper()
	p.site.Must(p.Start())
	p.AwaitLog(text)
	ctx, cancel := context.WithTimeout(p.site.Context(), patience)
	defer cancel()
	if _, failed := errors.AsType[*exec.ExitError](p.Wait(ctx)); !failed {
		p.site.Errorf("it did not fail after saying %q", text)
	}
}
