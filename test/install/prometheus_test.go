package install

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

func (s *site) addPrometheusOperatorKinds(t *testing.T) {
	_, err := envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{
		Paths: []string{"testdata/prometheus-operator.yaml"}, ErrorIfPathMissing: true, MaxTime: bedtest.Patience,
	})
	require.NoError(t, err)
}

func (s *site) storedMonitor(t *testing.T) *unstructured.Unstructured {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(monitoringv1.SchemeGroupVersion.WithKind(monitoringv1.ServiceMonitorsKind))
	require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name), stored))
	return stored
}

func (s *site) monitor(t *testing.T) (monitor monitoringv1.ServiceMonitor) {
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(s.storedMonitor(t).Object, &monitor))
	return monitor
}

// secretValue waits until the Secret has the key.
func (s *site) secretValue(t *testing.T, selector *corev1.SecretKeySelector) string {
	t.Helper()
	var secret corev1.Secret
	operator.Eventually(t, func() error {
		require.NoError(t, s.Client.Get(t.Context(), s.key(selector.Name), &secret))
		return bedtest.Equal(selector.Name+" has "+selector.Key, len(secret.Data[selector.Key]) > 0, true)
	})
	return string(secret.Data[selector.Key])
}

type prometheus struct{ prometheusv1.API }

type configSection = map[string]any

// scrapeJobs does the Prometheus Operator's part: each endpoint of the ServiceMonitor that is a port of a selected
// Service becomes a job, with copies of what it names in Secrets. targets has the addresses behind each port.
func (s *site) scrapeJobs(t *testing.T, targets map[string][]string) (jobs []configSection) {
	monitor := s.monitor(t)
	var services corev1.ServiceList
	require.NoError(t, s.Client.List(t.Context(), &services, client.InNamespace(monitor.Namespace),
		client.MatchingLabels(monitor.Spec.Selector.MatchLabels)))
	for _, endpoint := range monitor.Spec.Endpoints {
		i := slices.IndexFunc(services.Items, func(service corev1.Service) bool {
			return slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
				return port.Name == endpoint.Port
			})
		})
		if i < 0 {
			continue
		}
		service, trust := services.Items[i], endpoint.TLSConfig
		require.Nil(t, trust.InsecureSkipVerify, "the port %s is not verified", endpoint.Port)
		caFile := filepath.Join(t.TempDir(), "ca.crt")
		require.NoError(t, os.WriteFile(caFile, []byte(s.secretValue(t, trust.CA.Secret)), 0o600))
		jobs = append(jobs, configSection{
			"job_name": endpoint.Port, "scheme": endpoint.Scheme, "honor_labels": endpoint.HonorLabels,
			"tls_config":    configSection{"ca_file": caFile, "server_name": trust.ServerName},
			"authorization": configSection{"credentials": s.secretValue(t, endpoint.Authorization.Credentials)},
			"static_configs": []configSection{{
				"targets": targets[endpoint.Port],
				"labels": configSection{
					"job": service.Name, "namespace": service.Namespace, "service": service.Name, "pod": "pod",
					"container": endpoint.Port,
				},
			}},
		})
	}
	require.Len(t, jobs, len(targets))
	return jobs
}

func (s *site) startPrometheus(t *testing.T, targets map[string][]string) prometheus {
	dir := t.TempDir()
	writeYAML(t, filepath.Join(dir, "config.yaml"), configSection{
		"global": configSection{"scrape_interval": "1s"}, "scrape_configs": s.scrapeJobs(t, targets),
	})
	address, err := bed.FreeAddress("127.0.0.1")
	require.NoError(t, err)
	server := s.NewProcess("prometheus", "prometheus", "--config.file="+filepath.Join(dir, "config.yaml"),
		"--storage.tsdb.path="+dir, "--web.listen-address="+address)
	require.NoError(t, server.Start())
	t.Cleanup(server.Kill)
	connection, err := api.NewClient(api.Config{Address: "http://" + address})
	require.NoError(t, err)
	return prometheus{prometheusv1.NewAPI(connection)}
}

func (p prometheus) ask(ctx context.Context, query string) (model.Vector, error) {
	value, _, _, err := p.Query(ctx, query, time.Time{})
	samples, _ := value.(model.Vector)
	return samples, err
}

// await returns the first sample once the query has any.
func (p prometheus) await(t *testing.T, query string) *model.Sample {
	t.Helper()
	var samples model.Vector
	operator.Eventually(t, func() (err error) {
		samples, err = p.ask(t.Context(), query)
		if err == nil && len(samples) == 0 {
			err = fmt.Errorf("no data for %s", query)
		}
		return err
	})
	return samples[0]
}
