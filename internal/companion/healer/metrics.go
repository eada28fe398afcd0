package healer

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

var (
	checkedDesc = prometheus.NewDesc("checked_nodes",
		"Nodes that have checks and are past the delay for new nodes.", nil, nil)
	sickDesc = prometheus.NewDesc("node_sick",
		"1 for a node that has failed a check and not yet recovered.", []string{"node", "phase"}, nil)
	heldDesc = prometheus.NewDesc("node_held",
		"1 while a safety rule holds a node's next step back.", []string{"node", "reason"}, nil)
)

type metrics struct {
	leader, providerEnabled, paused prometheus.Gauge
	events                          *prometheus.CounterVec
	errors                          prometheus.Counter
	rounds                          prometheus.Histogram
	// latest is read at each scrape, so that no series outlives its node.
	latest atomic.Pointer[pass]
}

func newMetrics(registry prometheus.Registerer) *metrics {
	registry = prometheus.WrapRegistererWithPrefix("kube_vip_balancer_healer_", registry)
	factory := promauto.With(registry)
	m := &metrics{
		leader: factory.NewGauge(prometheus.GaugeOpts{
			Name: "leader", Help: "1 on the active healer, which alone reports on nodes."}),
		providerEnabled: factory.NewGauge(prometheus.GaugeOpts{
			Name: "provider_enabled", Help: "1 while the provider takes repairs."}),
		paused: factory.NewGauge(prometheus.GaugeOpts{Name: "paused", Help: "1 while healing is paused."}),
		events: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "events_total", Help: "Steps and problems, by the reason of their Event."}, []string{"reason"}),
		errors: factory.NewCounter(prometheus.CounterOpts{
			Name: "errors_total", Help: "Failures to list the nodes, to follow repairs or to report health."}),
		rounds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "round_duration_seconds", Help: "Time to probe every node once.",
			Buckets: []float64{0.1, 0.5, 1, 3, 6, 12, 30, 60, 120}}),
	}
	registry.MustRegister(prometheus.CollectorFunc(m.collect))
	return m
}

func (m *metrics) collect(out chan<- prometheus.Metric) {
	p := m.latest.Load()
	if p == nil {
		return
	}
	checked := 0.0
	for i, node := range p.nodes {
		checked += oneIf(len(node.Results) > 0)
		if node.Sick() {
			out <- prometheus.MustNewConstMetric(sickDesc, prometheus.GaugeValue, 1, node.Name, phaseLabel(node.Record))
		}
		if reason := p.Plans[i].Hold.Reason; reason != "" {
			out <- prometheus.MustNewConstMetric(heldDesc, prometheus.GaugeValue, 1, node.Name, string(reason))
		}
	}
	out <- prometheus.MustNewConstMetric(checkedDesc, prometheus.GaugeValue, checked)
}

// phaseLabel passes on only the phases that the healer writes: whoever can annotate the Node can write any text.
func phaseLabel(record decide.Record) string {
	switch record.Phase {
	case "":
		return "Untouched"
	case decide.Evacuating, decide.Isolated, decide.Draining, decide.Repairing, decide.GaveUp:
		return string(record.Phase)
	}
	return "Unknown"
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
