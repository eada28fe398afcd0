package integration

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// addKubeVipPod runs a pod that calls itself kube-vip in a new namespace, whose name sorts before kube-system.
func (s *site) addKubeVipPod(node string, env ...corev1.EnvVar) (namespace string) {
	s.Helper()
	namespace = "a-" + s.namespace
	s.Must(s.Client.Create(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	s.Must(s.RunPod(s.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "kube-vip"},
		Spec: corev1.PodSpec{
			NodeName: s.name(node), HostNetwork: true,
			Containers: []corev1.Container{{Name: "kube-vip", Image: "kube-vip:v1.2.3", Env: env}},
		},
	}, true))
	return namespace
}

func TestATenantsPodCalledKubeVipHasNoEffect(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.addKubeVipPod("n3",
		corev1.EnvVar{Name: "vip_renewdeadline", Value: "3600"},
		corev1.EnvVar{Name: "svc_leasename", Value: "kubevip-not-" + s.namespace})
	other := "not-" + s.namespace
	s.addPods(other, "n1", "n2", "n3")
	s.addService(bed.ServiceSpec{Name: other, Priority: "n3, n2, n1"})
	s.settlesOn(other, "n3")

	s.Must(s.nodes["n3"].Update(t.Context(), func(n *corev1.Node) { n.Spec.Unschedulable = true }))
	s.settlesOn("web", "n2")
	s.settlesOn(other, "n2")
	s.tookPath("web", "n3 n2")
}

func TestAKubeVipOutsideKubeSystemCountsIfItsAccountMayServeServices(t *testing.T) {
	s := sharedSite(t)
	reserved := "ours-" + s.namespace
	namespace := "a-" + s.namespace
	s.Must(s.Client.Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"services/status"},
			Verbs: []string{"update"}}},
	}))
	s.Must(s.Client.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: namespace},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "default"}},
	}))
	s.addKubeVipPod("n1", corev1.EnvVar{Name: "cp_enable", Value: "true"},
		corev1.EnvVar{Name: "vip_leasename", Value: reserved})
	s.addService(bed.ServiceSpec{Priority: "n3", Policy: clusterPolicy, Annotations: pairs(leaseName, reserved)})
	s.getsEvent("web", "ForeignLease", strings.TrimSuffix(reserved, "-"+s.namespace))
}
