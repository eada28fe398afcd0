// Package syncs is what the tests of consul-sync and kafka-sync share, and tests the two together.
package syncs

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

var shared struct {
	*bed.Bed
	consul, kafka *bed.Companion
}

// Main is a TestMain. It runs the tests on one bed that has the manifests of both syncs.
func Main(m *testing.M) {
	bedtest.Suite{Parallel: 5, Prepare: install}.Main(m)
}

func install(ctx context.Context, b *bed.Bed) (err error) {
	shared.Bed = b
	shared.consul, err = b.InstallCompanion(ctx, "consul-sync")
	if err != nil {
		return err
	}
	shared.kafka, err = b.InstallCompanion(ctx, "kafka-sync")
	return err
}

// Site is one test's namespace on the shared bed.
type Site struct {
	bedtest.T
	*bed.Bed
	Namespace string
}

// NewSite makes a namespace.
func NewSite(t testing.TB) *Site {
	s := &Site{T: bedtest.T{TB: t}, Bed: shared.Bed}
	var err error
	s.Namespace, err = s.AddNamespace(t.Context(), "site")
	s.Must(err)
	return s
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
		product.Kill()
		if s.Failed() {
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
	ctx, cancel := context.WithTimeout(p.site.Context(), bedtest.Patience)
	defer cancel()
	if _, failed := errors.AsType[*exec.ExitError](p.Wait(ctx)); !failed {
		p.site.Errorf("it did not fail after saying %q", text)
	}
}
