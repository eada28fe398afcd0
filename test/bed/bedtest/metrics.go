package bedtest

import (
	"fmt"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// metricPrefix is left out of the names that this package takes.
const metricPrefix = "kube_vip_balancer_"

// Metric returns the sum of a metric's series that have the labels. There must be one.
func (t T) Metric(p *bed.Product, name string, labels ...string) float64 {
	t.Helper()
	sum, err := t.scrape(p).Sum(metricPrefix+name, labels...)
	t.Must(err)
	return sum
}

// MetricIs returns a check that the metric has series with the labels, and that they add up to want.
func (t T) MetricIs(p *bed.Product, want float64, name string, labels ...string) func() error {
	return func() error {
		sum, err := t.scrape(p).Sum(metricPrefix+name, labels...)
		if err != nil {
			return err
		}
		return Equal(fmt.Sprint(name, labels), sum, want)
	}
}

// MetricBecomes waits for MetricIs.
func (t T) MetricBecomes(p *bed.Product, want float64, name string, labels ...string) {
	t.Helper()
	t.Eventually(t.MetricIs(p, want, name, labels...))
}

// LacksMetric returns a check that the metric has no series with the labels, as a counter has before its first count.
// A wrong name passes too, so the same test should also see the metric appear.
func (t T) LacksMetric(p *bed.Product, name string, labels ...string) func() error {
	return func() error {
		return Equal(fmt.Sprint("has ", name, labels), t.scrape(p).Has(metricPrefix+name, labels...), false)
	}
}

func (t T) scrape(p *bed.Product) bed.Metrics {
	t.Helper()
	metrics, err := p.Metrics(t.Context())
	t.Must(err)
	return metrics
}
