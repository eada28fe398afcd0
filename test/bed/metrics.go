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

// Metrics is one scrape, by metric name.
type Metrics map[string]*dto.MetricFamily

// Sum adds up the series of a metric that have the given labels: a name, its value, the next name, and so on.
// A histogram counts as its number of observations, and an absent metric as 0.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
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

// APIServerMetrics scrapes the API server. Its apiserver_admission_webhook_request_total counts the calls to
// each webhook, by the label "name".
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
