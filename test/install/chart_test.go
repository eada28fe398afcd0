package install

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const everyValue = "testdata/every-value.yaml"

// testedApart are the values that have tests of their own.
var testedApart = []string{"policies",
	"tls.issuerRef", "tls.caBundle", "agent.enabled", "monitoring", "healer", "consulSync", "kafkaSync",
	"tls.secretName", "image.digest", "commonLabels", "commonAnnotations", "networkPolicy",
}

func render(t *testing.T, flags ...string) (string, error) {
	args := []string{"template", operator.Name, operator.Path(t, "manifests/chart"), "--namespace=edge"}
	return operator.Try(t.Context(), operator.Setting(t, "HELM"), append(args, flags...)...)
}

func TestChartRefuses(t *testing.T) {
	for flag, complaint := range map[string]string{
		"--set=replica=3":                                  "'replica' not allowed",
		"--set=balancer.dryrun=true":                       "'dryrun' not allowed",
		"--set=webhook.resources.limit.memory=1Gi":         "'limit' not allowed",
		"--set=replicas=two":                               "'/replicas': got string, want integer",
		"--set=balancer.dryRun=yes":                        "'/balancer/dryRun': got string, want boolean",
		"--set=balancer.leaseNamespaces=one":               "'/balancer/leaseNamespaces': got string, want array",
		"--set=replicas=0":                                 "'/replicas'",
		"--set=logLevel=loud":                              "'/logLevel'",
		"--set=tls.duration=30d":                           "'/tls/duration'",
		"--set=tls.issuerRef.kind=ClusterIssuer":           "'/tls/issuerRef'",
		"--set=tls.caBundle=ca.pem":                        "'/tls/caBundle'",
		"--set=tls.caBundle=-----BEGIN CERTIFICATE-----":   "set tls.issuerRef too",
		"--set=agent.enable=false":                         "'enable' not allowed",
		"--set=agent.takeoverAfter=99ms":                   "'/agent/takeoverAfter'",
		"--set=agent.takeoverAfter=0.09s":                  "'/agent/takeoverAfter'",
		"--set=agent.takeoverAfter=1":                      "'/agent/takeoverAfter'",
		"--set=agent.arpRate=-1":                           "'/agent/arpRate'",
		"--namespace=" + strings.Repeat("n", 58):           "over 63 characters",
		"--namespace=default":                              "a namespace of its own",
		"--namespace=kube-system":                          "a namespace of its own",
		"--set=image.digest=latest":                        "'/image/digest'",
		"--set=tls.secretName=mine":                        "needs the CA",
		"--set=tls.secretName=a,tls.issuerRef.name=b":      "takes the place of cert-manager",
		"--set=webhook.port=443":                           "'/webhook/port'",
		"--set=webhook.port=8444":                          "must all differ",
		"--set=webhook.hostNetwork=true,webhook.port=8447": "must all differ",
		"--set=networkPolicy.kubeletTo[0].cidr=a":          "'cidr' not allowed",
		`--set=commonAnnotations.helm\.sh/hook=test`:       "helm.sh/hook",
		`--set=commonLabels.app\.kubernetes\.io/name=a`:    "app.kubernetes.io/name",
		"--kube-version=1.29.0":                            "requires kubeVersion",
	} {
		_, err := render(t, flag)
		assert.ErrorContains(t, err, complaint, flag)
	}
}

// A value that is added to the chart fails this until TestEveryValue sets it.
func TestNoValueIsLeftOut(t *testing.T) {
	read := func(path string) (values map[string]any) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, yaml.Unmarshal(text, &values))
		return values
	}
	var compare func(prefix string, defaults, changed map[string]any)
	compare = func(prefix string, defaults, changed map[string]any) {
		for key, value := range defaults {
			if slices.Contains(testedApart, prefix+key) {
				continue
			}
			if group, _ := value.(map[string]any); len(group) > 0 {
				changedGroup, _ := changed[key].(map[string]any)
				compare(prefix+key+".", group, changedGroup)
			} else {
				assert.NotContains(t, []any{nil, value}, changed[key], "%s does not change %s", everyValue, prefix+key)
			}
		}
	}
	compare("", read(operator.Path(t, "manifests/chart/values.yaml")), read(everyValue))
}

func TestEveryValue(t *testing.T) {
	// YAML would read this namespace as a number wherever the chart does not quote it.
	s := newSite(t, "2026")
	manifest, err := render(t, "--values="+everyValue, "--namespace="+s.namespace)
	require.NoError(t, err)
	assert.NotContains(t, manifest, "tokenreviews", "plain metrics need no reviews")
	assert.NotContains(t, manifest, "pods/status", "no pod is withdrawn")
	assert.NotContains(t, manifest, "templates/rights-policies.yaml", "no policy limits the product's rights")
	agentNamespace := s.agentKey("").Namespace
	premade := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: agentNamespace}}
	require.NoError(t, s.Client.Create(t.Context(), premade))
	s.create(t, manifest)
	checkAgentValues(t, s.agents(t).Template)

	var deployment appsv1.Deployment
	require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name), &deployment))
	assert.EqualValues(t, 3, *deployment.Spec.Replicas)
	checkPodValues(t, deployment.Spec.Template)
	s.checkHostNetwork(t, deployment.Spec)
	certificate, err := s.certManager.Client.CertmanagerV1().Certificates(s.namespace).Get(t.Context(),
		operator.ServingCertificate, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, 48*time.Hour, certificate.Spec.Duration.Duration)
	assert.Equal(t, 24*time.Hour, certificate.Spec.RenewBefore.Duration)

	webhook, balancer := s.runPod(t)
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	s.awaitWorking(t, secret, secret.Data[operator.CAKey])
	for _, product := range []*bed.Product{webhook, balancer} {
		_, err := product.Metrics(t.Context())
		assert.NoError(t, err)
	}
	operator.Eventually(t, func() error {
		_, err := s.Clientset.CoordinationV1().Leases(s.namespace).Get(t.Context(), operator.Name, metav1.GetOptions{})
		return err
	})
	for _, namespace := range []string{s.namespace, agentNamespace} {
		own := bed.ServiceSpec{Namespace: namespace, Name: "own", Priority: operator.BadPriority}
		assert.NoError(t, s.Client.Create(t.Context(), own.Object(), client.DryRunAll),
			"the webhooks must skip %s", namespace)
	}
}

func checkPodValues(t *testing.T, template corev1.PodTemplateSpec) {
	pod := template.Spec
	assert.Equal(t, "true", template.Annotations["note"])
	assert.Equal(t, "7", template.Labels["team"])
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.ImagePullSecrets)
	assert.Equal(t, "important", pod.PriorityClassName)
	assert.Equal(t, map[string]string{"role": "edge"}, pod.NodeSelector)
	assert.Contains(t, pod.Affinity.String(), "Key:rack")
	assert.Equal(t, []corev1.Toleration{{Key: "edge", Operator: corev1.TolerationOpExists}}, pod.Tolerations)
	for i, want := range [][]string{{"11m", "71Mi", "301Mi"}, {"12m", "72Mi", "302Mi"}} {
		container := pod.Containers[i]
		requests, limits := container.Resources.Requests, container.Resources.Limits
		assert.Equal(t, want, []string{requests.Cpu().String(), requests.Memory().String(), limits.Memory().String()})
		assert.Equal(t, "example.test/balancer:20261231", container.Image)
		assert.Equal(t, corev1.PullAlways, container.ImagePullPolicy)
		assert.Subset(t, container.Args, []string{"--namespace=2026", "--log-level=debug", "--metrics-secure=false"})
	}
	assert.Subset(t, pod.Containers[1].Args, []string{
		"--dry-run=true", "--early-failover=false", "--ignore-cordon=true", "--lease-namespaces=one,two",
		"--kube-vip-renew-deadline=7s", "--kube-vip-retry-period=1500ms", "--withdraw-pods=false",
	})
}
