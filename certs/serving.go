// Package certs keeps the serving certificate current, and reports on its health.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

// Serving is the certificate in a folder, as cert-manager writes it to a Secret. While it runs it picks up a renewal
// for new connections, and keeps the last good pair if the files are ever half written.
type Serving struct {
	*certwatcher.CertWatcher
	clock  clock.WithTicker
	caPath string
}

// Load reads tls.crt and tls.key from dir.
func Load(clock clock.WithTicker, dir string) (*Serving, error) {
	watcher, err := certwatcher.New(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("reading tls.crt and tls.key in %s: %w", dir, err)
	}
	return &Serving{CertWatcher: watcher, clock: clock, caPath: filepath.Join(dir, "ca.crt")}, nil
}

// Configure makes a TLS server use the current certificate.
func (s *Serving) Configure(config *tls.Config) { config.GetCertificate = s.GetCertificate }

func (s *Serving) leaf() *x509.Certificate {
	pair, _ := s.GetCertificate(nil) // never fails
	return pair.Leaf
}

// Check fails once the certificate has expired, so that the Service stops sending requests that cannot succeed.
func (s *Serving) Check(*http.Request) error {
	if expiry := s.leaf().NotAfter; s.clock.Now().After(expiry) {
		return fmt.Errorf("the serving certificate expired at %s", expiry.Format(time.RFC3339))
	}
	return nil
}

var expiryDesc = prometheus.NewDesc("kube_vip_balancer_certificate_expiry_timestamp_seconds",
	"When the serving certificate, or the CA beside it, expires.", []string{"certificate"}, nil)

// Describe implements prometheus.Collector.
func (s *Serving) Describe(descs chan<- *prometheus.Desc) { descs <- expiryDesc }

// Collect implements prometheus.Collector. The CA is reported too, because it can expire before what it signed.
func (s *Serving) Collect(metrics chan<- prometheus.Metric) {
	report := func(name string, certificate *x509.Certificate) {
		expiry := float64(certificate.NotAfter.Unix())
		metrics <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, expiry, name)
	}
	report("serving", s.leaf())
	// Not every issuer supplies a CA.
	if authorities, err := cert.CertsFromFile(s.caPath); err == nil {
		report("ca", authorities[0])
	}
}
