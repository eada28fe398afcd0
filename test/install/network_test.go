package install

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

func (s *site) checkHostNetwork(t *testing.T, deployment appsv1.DeploymentSpec) {
	assert.Zero(t, deployment.Strategy.RollingUpdate.MaxSurge.IntValue(), "a further pod may fit on no node")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "trial"}}
	pod.Spec = *deployment.Template.Spec.DeepCopy()
	pod.Spec.PriorityClassName = ""
	require.NoError(t, s.Client.Create(t.Context(), pod, client.DryRunAll), "the namespace must admit the pod")
	assert.True(t, pod.Spec.HostNetwork)

	webhook, balancer := pod.Spec.Containers[0], pod.Spec.Containers[1]
	assert.Subset(t, webhook.Args, []string{
		"--webhook-bind-address=:10260", "--metrics-bind-address=:10261", "--health-probe-bind-address=127.0.0.1:10262",
	})
	assert.Subset(t, balancer.Args,
		[]string{"--metrics-bind-address=:10263", "--health-probe-bind-address=127.0.0.1:10264"})
	assert.EqualValues(t, 10260, webhook.Ports[0].HostPort)
	for port, container := range map[int]corev1.Container{10262: webhook, 10264: balancer} {
		assert.Equal(t, "127.0.0.1", container.ReadinessProbe.HTTPGet.Host)
		assert.Equal(t, port, container.ReadinessProbe.HTTPGet.Port.IntValue())
	}
	var metrics corev1.Service
	require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name+"-metrics"), &metrics))
	assert.Equal(t, 10261, metrics.Spec.Ports[0].TargetPort.IntValue())
	assert.Equal(t, 10263, metrics.Spec.Ports[1].TargetPort.IntValue())
}

// networkPolicies are by the component that they select.
func (s *site) networkPolicies(t *testing.T) map[string]networkingv1.NetworkPolicySpec {
	var list networkingv1.NetworkPolicyList
	require.NoError(t, s.Client.List(t.Context(), &list))
	specs := map[string]networkingv1.NetworkPolicySpec{}
	for _, policy := range list.Items {
		assert.Len(t, policy.Spec.PolicyTypes, 2, policy.Name)
		specs[policy.Spec.PodSelector.MatchLabels["app.kubernetes.io/component"]] = policy.Spec
	}
	return specs
}

func checkRules[Rule any](t *testing.T, want string, rules []Rule) {
	t.Helper()
	got, err := json.Marshal(rules)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(got))
}

// No network plugin runs here, so this reads the rules, and sends nothing through them.
func TestNetworkPolicies(t *testing.T) {
	s := newSite(t, "edge")
	s.helmChart(t, chartOf(bedtest.ReleaseOf(t, "0.1.0")), "--set=healer.enabled=true")
	s.helm(t, "--reuse-values")
	assert.Empty(t, s.networkPolicies(t), "an upgrade must cut no traffic")

	s.helm(t, "--reuse-values", "--set=networkPolicy.enabled=true")
	policies := s.networkPolicies(t)
	assert.Subset(t, s.pod(t).Labels, policies["balancer"].PodSelector.MatchLabels)
	checkRules(t, `
- ports: [{protocol: TCP, port: 9443}]
- ports: [{protocol: TCP, port: 8443}, {protocol: TCP, port: 8444}]`, policies["balancer"].Ingress)
	checkRules(t, `
- ports: [{protocol: TCP, port: 443}, {protocol: TCP, port: 6443}]
- ports: [{protocol: TCP, port: 10250}]`, policies["balancer"].Egress)
	checkRules(t, "[{}]", policies["healer"].Egress)
	assert.Empty(t, policies["test"].Ingress)

	s.helm(t, "--values=testdata/network-policy.yaml", "--set=healer.enabled=true,webhook.port=10260")
	policies = s.networkPolicies(t)
	const apiServer = "\n- {to: [{ipBlock: {cidr: 192.0.2.16/28}}], ports: [{protocol: TCP, port: 16443}]}"
	checkRules(t, `
- {from: [{ipBlock: {cidr: 192.0.2.0/28}}], ports: [{protocol: TCP, port: 10260}]}
- from: [{namespaceSelector: {matchLabels: {team: monitoring}}}]
  ports: [{protocol: TCP, port: 8443}, {protocol: TCP, port: 8444}]`, policies["balancer"].Ingress)
	checkRules(t, apiServer+`
- {to: [{ipBlock: {cidr: 192.0.2.0/24}}], ports: [{protocol: TCP, port: 10251}]}`, policies["balancer"].Egress)
	checkRules(t, apiServer+`
- ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
- ports: [{protocol: TCP, port: 8500}]`, policies["healer"].Egress)
	checkRules(t, apiServer, policies["test"].Egress)

	s.helm(t, "--reuse-values", "--set=webhook.hostNetwork=true")
	assert.NotContains(t, s.networkPolicies(t), "balancer")
}
