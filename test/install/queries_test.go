package install

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// TestQueries has a real Prometheus scrape the running product, and asks it what the dashboard and the alerts do.
func TestQueries(t *testing.T) {
	bedtest.Program(t, "prometheus")
	s, m := newSite(t, "edge"), renderMonitoring(t)
	s.addPrometheusOperatorKinds(t)
	s.helm(t, withMonitoring)
	webhook, balancer := s.runPod(t)
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	s.awaitWorking(t, secret, secret.Data[operator.CAKey])
	p := s.startPrometheus(t, map[string][]string{
		"webhook": {webhook.MetricsAddress}, "balancer": {balancer.MetricsAddress},
	})
	p.await(t, "sum(up) == 2")
	s.makeTrouble(t)

	t.Run("each trouble meets its alert's condition", func(t *testing.T) {
		firing := map[string]model.LabelValue{"KubeVipUnheld": "unheld", "KubeVipOffPreferredNode": "away"}
		for alert, service := range firing {
			want := model.Metric{"namespace": metav1.NamespaceDefault, "service": service}
			operator.Eventually(t, func() error {
				// "stuck" comes and goes, as its moves are tried and undone.
				samples, err := p.ask(
					t.Context(), m.alert(t, alert)+` unless on (service) kube_vip_balancer_vip_unheld{service="stuck"}`,
				)
				if err == nil && (len(samples) != 1 || !samples[0].Metric.Equal(want)) {
					err = fmt.Errorf("%s gives %v, want %v", alert, samples, want)
				}
				return err
			})
		}
		p.await(t, m.alert(t, "KubeVipMovesFailing"))
		// No agent runs here.
		p.await(t, m.alert(t, "KubeVipAgentDown"))
		quiet := []string{
			"KubeVipBalancerWritesFailing", "KubeVipBalancerCertificateExpiring", "KubeVipBalancerDown",
			"KubeVipTwoAnnouncers", "KubeVipHolderUnheard", "KubeVipAgentCannotFence", "KubeVipLinkDown",
			"KubeVipNoAllowedNode", "KubeVipNotServed", "KubeVipAddressConflict", "KubeVipNodeCheckFailing",
		}
		for _, alert := range quiet {
			samples, err := p.ask(t.Context(), m.alert(t, alert))
			assert.NoError(t, err)
			assert.Empty(t, samples, alert)
		}
	})
	s.stopServing(t)
	t.Run("a node that does not serve meets two alerts' conditions", func(t *testing.T) {
		assert.EqualValues(t, "unserved", p.await(t, m.alert(t, "KubeVipNotServed")).Metric["service"])
		assert.EqualValues(t, "broken", p.await(t, m.alert(t, "KubeVipNodeCheckFailing")).Metric["node"])
	})
	t.Run("every series of the alerts exists", func(t *testing.T) {
		for _, rule := range m.alerts.Spec.Groups[0].Rules {
			selectors := regexp.MustCompile(`\w+_\w+(\{.*?\})?`).FindAllString(rule.Expr.String(), -1)
			require.NotEmpty(t, selectors, rule.Alert)
			for _, selector := range selectors {
				p.await(t, selector)
			}
		}
	})
	t.Run("every panel has data, with the labels of its legend", func(t *testing.T) {
		var dashboard struct {
			Panels []struct {
				Title   string
				Targets []struct{ Expr, LegendFormat string }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(m.dashboard.Data["kube-vip-balancer.json"]), &dashboard))
		require.NotEmpty(t, dashboard.Panels)
		for _, panel := range dashboard.Panels {
			require.NotEmpty(t, panel.Targets, panel.Title)
			for _, target := range panel.Targets {
				sample := p.await(t, strings.NewReplacer("$__rate_interval", "5m", "$__range", "1h").Replace(target.Expr))
				for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.LegendFormat, -1) {
					assert.Contains(t, sample.Metric, model.LabelName(label[1]), panel.Title)
				}
			}
		}
	})
}

// makeTrouble leaves one Service failed over, one unheld, one kept from failing back, and one that prefers a node
// whose kube-vip hangs.
func (s *site) makeTrouble(t *testing.T) {
	ctx, segment := t.Context(), &standin.Segment{}
	spec := bed.KubeVIPSpec{
		Timings: standin.Timings{LeaseDuration: 12 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: time.Second},
	}
	for _, name := range []string{"n1", "n2", "hung"} {
		node, err := s.AddNode(ctx, bed.NodeSpec{Name: name})
		require.NoError(t, err)
		if name == "hung" {
			err = node.AddKubeVIPPod(ctx, spec)
		} else {
			_, err = node.StartKubeVIP(ctx, segment, spec)
		}
		require.NoError(t, err)
	}
	serveFrom := func(service, holder string, nodes ...string) {
		require.NoError(t, s.SetEndpoints(ctx, metav1.NamespaceDefault, service, nodes...))
		operator.Eventually(t, func() error {
			got, err := s.LeaseHolder(ctx, metav1.NamespaceDefault, service)
			if err == nil && got != holder {
				err = fmt.Errorf("%q holds %s, want %q", got, service, holder)
			}
			return err
		})
	}
	for i, name := range []string{"moved", "unheld", "away", "stuck"} {
		_, err := s.AddService(ctx, bed.ServiceSpec{
			Namespace: metav1.NamespaceDefault, Name: name, VIP: fmt.Sprint("192.0.2.", i+1),
			Priority: "n1, n2", Annotations: map[string]string{"kubeVipBalanceFailback": "manual"},
		})
		require.NoError(t, err)
	}
	serveFrom("moved", "n1", "n1", "n2")
	serveFrom("stuck", "n1", "n1", "hung")
	serveFrom("away", "n2", "n2")
	serveFrom("moved", "n2", "n2")
	serveFrom("away", "n2", "n1", "n2")
	require.NoError(t, s.UpdateService(ctx, metav1.NamespaceDefault, "stuck", func(service *corev1.Service) {
		service.Annotations[bed.PriorityAnnotation] = "hung, n1"
	}))
}

// stopServing adds a Service whose only pod is on a node that fails the service check. It plays two agents' reports.
func (s *site) stopServing(t *testing.T) {
	ctx := t.Context()
	for _, name := range []string{"broken", "witness"} {
		node, err := s.AddNode(ctx, bed.NodeSpec{Name: name})
		require.NoError(t, err)
		_, err = node.StartKubeVIP(ctx, &standin.Segment{}, bed.KubeVIPSpec{})
		require.NoError(t, err)
	}
	_, err := s.AddService(ctx, bed.ServiceSpec{
		Namespace: metav1.NamespaceDefault, Name: "unserved", VIP: "192.0.2.9", Priority: "broken",
	})
	require.NoError(t, err)
	require.NoError(t, s.SetEndpoints(ctx, metav1.NamespaceDefault, "unserved", "broken"))

	for reporter, check := range map[string]record.NodeCheck{
		"broken": {Node: "witness", Result: record.Passes}, "witness": {Node: "broken", Result: record.Fails},
	} {
		report := record.Report{Checks: record.Checks{Nodes: []record.NodeCheck{check}}}
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: s.agentKey("").Namespace, Name: reporter,
				Annotations: map[string]string{record.ReportKey: report.Encode()},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &reporter, LeaseDurationSeconds: new(int32(6))},
		}
		require.NoError(t, s.Client.Create(ctx, lease))
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			before := lease.DeepCopy()
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_ = s.Client.Patch(ctx, lease, client.MergeFrom(before)) // the next renewal makes up for it
		}, time.Second)
	}
}
