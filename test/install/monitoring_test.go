package install

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const withMonitoring = "--set=monitoring.serviceMonitor.enabled=true," +
	"monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true"

// monitoring is what the chart renders for Prometheus and Grafana.
type monitoring struct {
	monitor   monitoringv1.ServiceMonitor
	alerts    monitoringv1.PrometheusRule
	dashboard corev1.ConfigMap
	// others are the remaining objects of the chart.
	others []*unstructured.Unstructured
}

// renderMonitoring allows no field that the Prometheus Operator's own types lack.
func renderMonitoring(t *testing.T, flags ...string) monitoring {
	manifest, err := render(t, append(flags, withMonitoring)...)
	require.NoError(t, err)
	var m monitoring
	wanted := map[string]any{"ServiceMonitor": &m.monitor, "PrometheusRule": &m.alerts, "ConfigMap": &m.dashboard}
	m.others = slices.DeleteFunc(decode(t, manifest), func(object *unstructured.Unstructured) bool {
		typed, found := wanted[object.GetKind()]
		if found {
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, typed, true))
			delete(wanted, object.GetKind())
		}
		return found
	})
	require.Empty(t, wanted)
	return m
}

// writeYAML writes JSON, which is YAML too.
func writeYAML(t *testing.T, path string, value any) {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
}

func TestMonitoringIsOffByDefault(t *testing.T) {
	manifest, err := render(t)
	require.NoError(t, err)
	for _, object := range decode(t, manifest) {
		assert.NotContains(t, []string{"ServiceMonitor", "PrometheusRule", "ConfigMap", "Secret"}, object.GetKind())
	}
}

func TestMonitoringValues(t *testing.T) {
	hasToken := func(m monitoring) bool {
		return slices.ContainsFunc(m.others, func(object *unstructured.Unstructured) bool {
			return object.GetKind() == "Secret" && object.GetName() == tokenSecret
		})
	}
	m := renderMonitoring(t)
	assert.True(t, hasToken(m))
	assert.Equal(t, "1", m.dashboard.Labels["grafana_dashboard"])

	m = renderMonitoring(t, "--set=tls.renewBefore=1h30m",
		"--set=monitoring.serviceMonitor.interval=7s,monitoring.serviceMonitor.tokenSecret=mine",
		"--set=monitoring.serviceMonitor.labels.for=monitor",
		"--set=monitoring.alerts.labels.for=alerts,monitoring.dashboard.labels.for=dashboard")
	assert.Equal(t, []string{"monitor", "alerts", "dashboard"},
		[]string{m.monitor.Labels["for"], m.alerts.Labels["for"], m.dashboard.Labels["for"]})
	assert.Contains(t, m.alert(t, "KubeVipBalancerCertificateExpiring"), "time() < 2700")
	assert.False(t, hasToken(m))
	require.Len(t, m.monitor.Spec.Endpoints, 3)
	for _, endpoint := range m.monitor.Spec.Endpoints {
		assert.EqualValues(t, "7s", endpoint.Interval)
		assert.Equal(t, "mine", endpoint.Authorization.Credentials.Name)
	}

	m = renderMonitoring(t, "--set=metrics.secure=false")
	assert.False(t, hasToken(m))
	for _, endpoint := range m.monitor.Spec.Endpoints {
		assert.Empty(t, endpoint.Scheme)
		assert.Nil(t, endpoint.Authorization, "a token must not travel over plain HTTP")
	}
}

// alert returns an alert's query.
func (m monitoring) alert(t *testing.T, name string) string {
	rules := m.alerts.Spec.Groups[0].Rules
	i := slices.IndexFunc(rules, func(rule monitoringv1.Rule) bool { return rule.Alert == name })
	require.NotEqual(t, -1, i, "no alert %s", name)
	return rules[i].Expr.String()
}

func TestAlerts(t *testing.T) {
	bedtest.Program(t, "promtool")
	dir, alerts := t.TempDir(), renderMonitoring(t).alerts.Spec
	cases, err := os.ReadFile("testdata/alerts.yaml")
	require.NoError(t, err)
	for _, rule := range alerts.Groups[0].Rules {
		assert.Contains(t, string(cases), "alertname: "+rule.Alert)
	}
	writeYAML(t, filepath.Join(dir, "rules.yaml"), alerts)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cases.yaml"), cases, 0o600))
	operator.Run(t, "promtool", "test", "rules", filepath.Join(dir, "cases.yaml"))
}
