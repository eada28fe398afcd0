package bed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// A Product is one process of the real binary, under the manifest's ServiceAccount.
type Product struct {
	*Process
	MetricsAddress string
	HealthAddress  string
}

// StartWebhook returns once the webhook is ready and the API server calls it. A bed has one webhook address,
// so stop one webhook before starting the next. Getting there sends it a few dry-run Service creations.
func (b *Bed) StartWebhook(ctx context.Context, flags ...string) (*Product, error) {
	own := []string{"--cert-dir=" + b.CertDir, "--webhook-bind-address=" + b.webhookAddress}
	webhook, err := b.startProduct(ctx, "webhook", append(own, flags...))
	if err != nil {
		return nil, err
	}
	return webhook, b.InstallWebhookConfigurations(ctx)
}

// StartBalancer returns once the balancer is ready. It runs without leader election unless flags has --leader-elect.
func (b *Bed) StartBalancer(ctx context.Context, flags ...string) (*Product, error) {
	return b.startProduct(ctx, "balancer", append([]string{"--leader-elect=false"}, flags...))
}

func (b *Bed) newProduct(subcommand, kubeconfig string, flags []string) (*Product, error) {
	path, pathErr := ProductBinary()
	metrics, metricsErr := FreeAddress(loopback)
	health, healthErr := FreeAddress(loopback)
	if err := errors.Join(pathErr, metricsErr, healthErr); err != nil {
		return nil, err
	}
	args := slices.Concat([]string{
		subcommand,
		"--kubeconfig=" + kubeconfig,
		"--metrics-bind-address=" + metrics,
		"--health-probe-bind-address=" + health,
		"--metrics-secure=false",
	}, flags)
	process := b.NewProcess(fmt.Sprintf("%s-%d", subcommand, b.next(subcommand)), cmp.Or(b.ProductPath, path), args...)
	return &Product{Process: process, MetricsAddress: metrics, HealthAddress: health}, nil
}

func (b *Bed) startProduct(ctx context.Context, subcommand string, flags []string) (*Product, error) {
	product, err := b.newProduct(subcommand, b.ProductKubeconfig, flags)
	if err != nil {
		return nil, err
	}
	if len(b.ProductEnv) > 0 {
		product.Env = append(os.Environ(), b.ProductEnv...)
	}
	if err := product.Restart(ctx); err != nil {
		product.Kill()
		return nil, err
	}
	return product, nil
}

// Restart kills the process if it still runs, starts it on the same ports, and waits until it is ready.
func (p *Product) Restart(ctx context.Context) error {
	p.Kill()
	if err := p.Start(); err != nil {
		return err
	}
	return p.WaitUntil(ctx, func() error { return p.Probe(ctx, "/readyz") })
}

// Probe returns nil if a path of the health port, such as /healthz, passes.
func (p *Product) Probe(ctx context.Context, path string) error {
	_, err := get(ctx, "http://"+p.HealthAddress+path)
	return err
}

// Metrics scrapes the process.
func (p *Product) Metrics(ctx context.Context) (Metrics, error) {
	text, err := get(ctx, "http://"+p.MetricsAddress+"/metrics")
	if err != nil {
		return nil, err
	}
	return parseMetrics(text)
}

// LogRecords decodes the log, and fails on a line that is not a JSON object.
func (p *Product) LogRecords() ([]map[string]any, error) {
	var records []map[string]any
	for line := range strings.Lines(p.Logs()) {
		if !strings.HasSuffix(line, "\n") {
			break // Still being written.
		}
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			return nil, fmt.Errorf("log line %q: %w", line, err)
		}
		records = append(records, record)
	}
	return records, nil
}

func get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return body, err
}
