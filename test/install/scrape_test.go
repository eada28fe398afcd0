package install

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

func TestPrometheusVerifiesEveryPort(t *testing.T) {
	bedtest.Program(t, "prometheus")
	t.Run("with cert-manager", func(t *testing.T) {
		s := newSite(t, "edge")
		s.installForScraping(t)
		companions := s.certManager.Issued(t, s.namespace, operator.Name+"-companions")
		pair, err := tls.X509KeyPair(companions.Data[corev1.TLSCertKey], companions.Data[corev1.TLSPrivateKeyKey])
		require.NoError(t, err)
		assert.Error(t, pair.Leaf.VerifyHostname("kube-vip-balancer-webhook.edge.svc"))
		s.checkVerifiedScrapes(t, s.certManager.Issued(t, s.namespace, operator.ServingCertificate), companions)
	})
	t.Run("with an own Secret", func(t *testing.T) {
		s := newSiteWithoutCertManager(t, "edge")
		secret, flags := s.ownSecret(t)
		s.installForScraping(t, flags...)
		s.checkVerifiedScrapes(t, secret, secret)
	})
}

// installForScraping gives the syncs a server that is neither a Consul nor a Kafka. They serve metrics all the same.
func (s *site) installForScraping(t *testing.T, flags ...string) {
	nothing := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(nothing.Close)
	s.addPrometheusOperatorKinds(t)
	s.helm(t, append(flags, withMonitoring,
		"--set=consulSync.enabled=true,consulSync.address="+nothing.URL,
		fmt.Sprintf("--set=kafkaSync.enabled=true,kafkaSync.brokers={%s}", nothing.Listener.Addr()))...)
}

func (s *site) checkVerifiedScrapes(t *testing.T, secret, companionSecret *corev1.Secret) {
	var gotRequest atomic.Bool
	stranger := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		gotRequest.Store(true)
	}))
	defer stranger.Close()
	strangerAddress := stranger.Listener.Addr().String()

	webhook, balancer := s.runPodWith(t, secret)
	p := s.startPrometheus(t, map[string][]string{
		"webhook":   {webhook.MetricsAddress},
		"balancer":  {balancer.MetricsAddress, strangerAddress},
		"companion": {s.runCompanion(t, "consul-sync", companionSecret), s.runCompanion(t, "kafka-sync", companionSecret)},
	})
	p.await(t, "sum(up) == 4")
	p.await(t, fmt.Sprintf("up{instance=%q} == 0", strangerAddress))
	assert.False(t, gotRequest.Load(), "a server with another certificate was sent the token")
}

// runCompanion is runPod for a companion, and returns the address of its metrics.
func (s *site) runCompanion(t *testing.T, name string, secret *corev1.Secret) string {
	var deployment appsv1.Deployment
	require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name+"-"+name), &deployment))
	pod := deployment.Spec.Template.Spec
	kubeconfig := filepath.Join(s.Dir, name+".kubeconfig")
	require.NoError(t, bed.WriteKubeconfig(kubeconfig, s.signIn(t, pod.ServiceAccountName)))
	binary, err := bed.ProductBinary()
	require.NoError(t, err)
	address, err := bed.FreeAddress("127.0.0.1")
	require.NoError(t, err)

	own := []string{"--kubeconfig=" + kubeconfig, "--metrics-bind-address=" + address, "--health-probe-bind-address=0"}
	withOwnFolder := *s
	withOwnFolder.secretDir = t.TempDir()
	process := s.NewProcess(name, binary, slices.Concat(withOwnFolder.localArgs(pod, 0, secret), own)...)
	for _, variable := range pod.Containers[0].Env {
		process.Env = append(process.Env, variable.Name+"="+variable.Value)
	}
	require.NoError(t, process.Start())
	// The volume is optional, so the Secret may come after the start.
	operator.Eventually(t, func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	withOwnFolder.mount(t, secret)
	return address
}

// A certificate that is broken must cost the metrics, and not the placement of VIPs.
func (s shipped) testBrokenCertificate(t *testing.T) {
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	scraper, reader := s.scraper(t), s.metricsReader(t, "patient")
	scrape := func() error {
		_, err := scraper.Scrape(t.Context(), s.balancer.MetricsAddress, reader)
		return err
	}
	require.NoError(t, os.WriteFile(filepath.Join(s.secretDir, corev1.TLSPrivateKeyKey), []byte("no key"), 0o600))
	require.NoError(t, s.balancer.Restart(t.Context()))
	operator.Eventually(t, func() error {
		require.Error(t, scrape())
		return bedtest.Equal("the log names the files", strings.Contains(s.balancer.Logs(), "tls.crt and tls.key"), true)
	})
	_, err := s.balancer.LogRecords()
	assert.NoError(t, err)
	s.mount(t, secret)
	operator.Eventually(t, scrape)
}
