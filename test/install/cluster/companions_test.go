//go:build linux && cluster

package cluster

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// testCompanions runs the syncs without a Consul or a Kafka, which they must wait for.
func (c *cluster) testCompanions(t *testing.T) {
	// Two each of the webhook, the balancer, the healer and the Consul sync, and one Kafka sync.
	const containers = 9
	c.kubectl(t, "create", "--filename=testdata/prometheus-operator.yaml")
	c.kubectl(t, "wait", "--for=condition=Established", "crd/servicemonitors.monitoring.coreos.com", timeout)
	c.keepingVIPs(t, 0, func() {
		c.helm(t, "--reuse-values", "--set=monitoring.serviceMonitor.enabled=true",
			"--set=healer.enabled=true,consulSync.enabled=true,consulSync.address=127.0.0.1:8500,"+
				"kafkaSync.enabled=true,kafkaSync.brokers={127.0.0.1:9092}")
	})
	var monitor monitoringv1.ServiceMonitor
	require.NoError(t,
		yaml.Unmarshal([]byte(c.kubectl(t, "get", "servicemonitor", operator.Name, inNamespace, "--output=yaml")), &monitor))
	operator.Eventually(t, func() error {
		scraped, err := c.scrapeAll(t, monitor.Spec)
		if err == nil && scraped != containers {
			err = fmt.Errorf("scraped %d containers, want %d", scraped, containers)
		}
		return err
	})
	c.logUsage(t, productContainers(t))
	requireNoRestarts(t, c.pods(t))
}

// scrapeAll finds the targets of a ServiceMonitor as Prometheus would, and counts them.
func (c *cluster) scrapeAll(t *testing.T, monitor monitoringv1.ServiceMonitorSpec) (scraped int, err error) {
	// An EndpointSlice has the labels of its Service.
	var list discoveryv1.EndpointSliceList
	require.NoError(t, c.bed.Client.List(t.Context(), &list, client.InNamespace(namespace),
		client.MatchingLabels(monitor.Selector.MatchLabels)))
	for _, slice := range list.Items {
		for _, port := range slice.Ports {
			i := slices.IndexFunc(monitor.Endpoints, func(endpoint monitoringv1.Endpoint) bool {
				return endpoint.Port == *port.Name
			})
			require.NotEqual(t, -1, i, "the port %s is not monitored", *port.Name)
			endpoint := monitor.Endpoints[i]
			token := c.secretValue(t, endpoint.Authorization.Credentials)
			scraper := operator.Scraper{
				CA: c.secretValue(t, endpoint.TLSConfig.CA.Secret), ServerName: *endpoint.TLSConfig.ServerName,
			}
			for _, pod := range slice.Endpoints {
				address := net.JoinHostPort(pod.Addresses[0], strconv.Itoa(int(*port.Port)))
				if _, err := scraper.Scrape(t.Context(), address, string(token)); err != nil {
					return scraped, err
				}
				scraped++
			}
		}
	}
	return scraped, nil
}

func (c *cluster) secretValue(t *testing.T, selector *corev1.SecretKeySelector) []byte {
	var secret corev1.Secret
	require.NoError(t, c.bed.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: selector.Name}, &secret))
	return secret.Data[selector.Key]
}
