package install

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

func TestCompanionValues(t *testing.T) {
	s := &site{Bed: operator.StartBed(t, bed.Options{}), namespace: "edge"}
	manifest, err := render(t, "--values=testdata/companions.yaml", "--show-only=templates/namespace.yaml",
		"--show-only=templates/companions/*")
	require.NoError(t, err)
	s.create(t, manifest)

	for name, args := range map[string][]string{
		"healer":      {"--config=/etc/healer/config.yaml"},
		"consul-sync": {"--cluster-name=east", "--allow-namespaces=one,two", "--deny-namespaces=three"},
		"kafka-sync":  {"--brokers=a:9092,b:9092", "--pod-topic=pods", "--vip-topic=vips"},
	} {
		var deployment appsv1.Deployment
		require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name+"-"+name), &deployment))
		pod := deployment.Spec.Template.Spec
		container := pod.Containers[0]
		assert.EqualValues(t, 3, *deployment.Spec.Replicas, name)
		assert.Subset(t, container.Args, append(args, name, "--namespace=edge", "--log-level=debug"))
		assert.Contains(t, container.Env, corev1.EnvVar{Name: "PORT", Value: "7"}, name)
		assert.Contains(t, fmt.Sprint(container.EnvFrom), "credentials", name)
		assert.Contains(t, container.VolumeMounts, corev1.VolumeMount{Name: "ca", MountPath: "/ca"}, name)
		assert.Equal(t, "303Mi", container.Resources.Limits.Memory().String(), name)
		checkAssignmentRights(t, s.signIn(t, pod.ServiceAccountName), "list", "watch")
		// The namespace enforces the restricted level.
		trial := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}, Spec: pod}
		assert.NoError(t, s.Client.Create(t.Context(), trial, client.DryRunAll))
	}

	var config corev1.Secret
	require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name+"-healer"), &config))
	assert.YAMLEq(t, "dry-run: true", string(config.Data["config.yaml"]))
	var role rbacv1.ClusterRole
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Name: operator.Name + "-healer"}, &role))
	assert.Contains(t, role.Rules, rbacv1.PolicyRule{
		APIGroups: []string{"example.test"}, Resources: []string{"reboots"}, Verbs: []string{"create"},
	})
}

func TestHealerConfigSecret(t *testing.T) {
	manifest, err := render(t, "--set=healer.enabled=true,healer.configSecret=mine")
	require.NoError(t, err)
	assert.Contains(t, manifest, "secretName: mine")
	assert.NotContains(t, manifest, "kind: Secret")
}

func TestCompanionsDoNotHoldTheWebhooksKey(t *testing.T) {
	companions := []string{"--values=testdata/companions.yaml", "--show-only=templates/companions/*"}
	unmonitored, err := render(t, companions...)
	require.NoError(t, err)
	assert.NotContains(t, unmonitored, "--metrics-cert-dir")
	assert.NotContains(t, unmonitored, "metrics-certificate")

	monitored, err := render(t, append(companions, withMonitoring)...)
	require.NoError(t, err)
	assert.Contains(t, monitored, "--metrics-cert-dir")
	assert.Contains(t, monitored, "optional: true")
	assert.NotContains(t, monitored, "kube-vip-balancer-webhook-tls")
}
