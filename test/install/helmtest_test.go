package install

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const testName = operator.Name + "-test"

// helmTest does the kubelet's part for the test's pod. It returns the pod's log, and Helm's verdict.
func (s *site) helmTest(t *testing.T) (log string, verdict error) {
	helm, ended := operator.Setting(t, "HELM"), make(chan error, 1)
	go func() {
		_, err := operator.Try(t.Context(), helm, "test", operator.Name, "--namespace="+s.namespace,
			"--kubeconfig="+s.Kubeconfig)
		ended <- err
	}()
	var pod corev1.Pod
	operator.Eventually(t, func() error {
		if err := s.Client.Get(t.Context(), s.key(testName), &pod); err != nil || pod.Status.Phase == corev1.PodPending {
			return err
		}
		return assert.AnError // it is the last test's pod
	})
	kubeconfig := filepath.Join(s.Dir, "test.kubeconfig")
	require.NoError(t, bed.WriteKubeconfig(kubeconfig, s.signIn(t, pod.Spec.ServiceAccountName)))
	binary, err := bed.ProductBinary()
	require.NoError(t, err)
	log, err = operator.Try(t.Context(), binary, append(pod.Spec.Containers[0].Args, "--kubeconfig="+kubeconfig)...)
	pod.Status.Phase = corev1.PodSucceeded
	if err != nil {
		pod.Status.Phase, log = corev1.PodFailed, err.Error()
	}
	require.NoError(t, s.Client.Status().Update(t.Context(), &pod))

	verdict = <-ended
	for _, binding := range []client.Object{&rbacv1.ClusterRoleBinding{}, &rbacv1.RoleBinding{}} {
		err := s.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: testName}, binding)
		assert.True(t, apierrors.IsNotFound(err), "the test's %T outlasts it: %v", binding, err)
	}
	return log, verdict
}

func (s *site) addKubeVip(t *testing.T, names ...string) {
	segment := &standin.Segment{}
	for _, name := range names {
		node, err := s.AddNode(t.Context(), bed.NodeSpec{Name: name})
		require.NoError(t, err)
		_, err = node.StartKubeVIP(t.Context(), segment, bed.KubeVIPSpec{})
		require.NoError(t, err)
	}
}

func TestHelmTest(t *testing.T) {
	s := newSite(t, "edge")
	s.create(t, "{apiVersion: v1, kind: Namespace, metadata: {name: edge, "+
		"labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	s.addKubeVip(t, "node-1", "node-2")
	s.helm(t, "--set=agent.enabled=false")
	webhook, _ := s.runPod(t)
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	s.awaitWorking(t, secret, secret.Data[operator.CAKey])

	log, verdict := s.helmTest(t)
	require.NoError(t, verdict, log)
	assert.NotRegexp(t, "(?i)forbidden|skipped", log)

	webhook.Kill()
	log, verdict = s.helmTest(t)
	assert.Error(t, verdict)
	assert.Contains(t, log, "WebhookUnreachable")
}

func TestHelmTemplateLeavesTheTestOut(t *testing.T) {
	manifest, err := render(t)
	require.NoError(t, err)
	assert.NotContains(t, manifest, testName)
}
