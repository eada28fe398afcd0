package healer

import (
	"context"
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

var errCleanUp = errors.New("the remediation could not be deleted")

// brokenProvider takes no repairs, and cannot clean up either.
type brokenProvider struct{ provider.Provider }

func (brokenProvider) Enabled(context.Context) error { return errors.New("the template is gone") }

func (brokenProvider) Follow(context.Context, provider.Wanted, []provider.Attempt) (provider.Outcomes, error) {
	return nil, errCleanUp
}

func TestFailedCleanUpIsReportedWhileTheProviderIsOff(t *testing.T) {
	h := &healer{config: &config.Config{}, provider: brokenProvider{}, metrics: newMetrics(prometheus.NewRegistry())}
	h.providerState.Store(&providerState{})
	if err := h.pollProvider(t.Context()); !errors.Is(err, errCleanUp) {
		t.Errorf("got %v, want %v", err, errCleanUp)
	}
}
