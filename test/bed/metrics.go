package bed

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// WebhookCallsMetric is the API server's count of the calls to each webhook, by the label "name".
const WebhookCallsMetric = "apiserver_admission_webhook_request_total"

// WebhookMissesMetric counts the calls that got no answer, and were passed over.
const WebhookMissesMetric = "apiserver_admission_webhook_fail_open_count"

// Metrics is one scrape, by metric name.
type Metrics map[string]*dto.MetricFamily

// Sum adds up the series of a metric that have the given labels: a name, its value, the next name, and so on.
// A histogram counts as its number of observations. It is an error if there is no such series.
func (m Metrics) Sum(name string, labels ...string) (float64, error) {
	if !m.Has(name, labels...) {
		return 0, fmt.Errorf("no series of %s has the labels %q", name, labels)
	}
	return m.sum(name, labels), nil
}

// Has reports whether a series of the metric has the labels.
func (m Metrics) Has(name string, labels ...string) bool {
	return slices.ContainsFunc(m[name].GetMetric(), func(series *dto.Metric) bool { return hasLabels(series, labels) })
}

// Growth is how far a counter has risen since an earlier scrape. A series appears only with its first count, so
// it is enough that the metric exists by now.
func (m Metrics) Growth(earlier Metrics, name string, labels ...string) (float64, error) {
	if !m.Has(name) {
		return 0, fmt.Errorf("there is no metric %s", name)
	}
	return m.sum(name, labels) - earlier.sum(name, labels), nil
}

func (m Metrics) sum(name string, labels []string) (sum float64) {
	for _, series := range m[name].GetMetric() {
		if hasLabels(series, labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + series.GetUntyped().GetValue() +
				float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

func hasLabels(series *dto.Metric, labels []string) bool {
	for pair := range slices.Chunk(labels, 2) {
		matches := func(label *dto.LabelPair) bool { return label.GetName() == pair[0] && label.GetValue() == pair[1] }
		if !slices.ContainsFunc(series.GetLabel(), matches) {
			return false
		}
	}
	return true
}

// APIServerMetrics scrapes the API server.
func (b *Bed) APIServerMetrics(ctx context.Context) (Metrics, error) {
	text, err := b.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("scrape the API server: %w", err)
	}
	return parseMetrics(text)
}

func parseMetrics(text []byte) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("parse metrics: %w", err)
	}
	return families, nil
}
