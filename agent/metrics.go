package agent

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	registry                      *prometheus.Registry
	answering, fenced, apiAnswers prometheus.Gauge
	takeovers, announcements      prometheus.Counter
}

func newMetrics() *metrics {
	const prefix = "kube_vip_balancer_agent_"
	registry := prometheus.NewRegistry()
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	return &metrics{
		registry:      registry,
		answering:     gauge("answering_addresses", "Addresses for which this node answers ARP or NDP."),
		fenced:        gauge("fenced_addresses", "Addresses about which this node is kept silent."),
		apiAnswers:    gauge("api_server_answers", "1 if the API server answered the agent's latest heartbeat."),
		takeovers:     counter("takeovers_total", "VIPs taken over from another node, without the balancer."),
		announcements: counter("announcements_total", "Gratuitous ARP packets and unsolicited neighbour advertisements."),
	}
}

func (m *metrics) handler() http.Handler {
	mux := http.NewServeMux()
	// A compressor would take a megabyte for a page of one kilobyte.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
