package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

func (s shipped) testPodSecurity(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "trial"}, Spec: s.pod(t).Spec}
	require.NoError(t, s.Client.Create(t.Context(), pod.DeepCopy(), client.DryRunAll))
	// The baseline level would admit this one.
	pod.Spec.SecurityContext.SeccompProfile = nil
	require.ErrorContains(t, s.Client.Create(t.Context(), pod, client.DryRunAll), `violates PodSecurity "restricted`)
}

// rights asks what an account may do. A resource is written "name.group/subresource".
type rights func(verb, resource, namespace, name string) bool

func (may rights) verbs(resource, namespace, name string) []string {
	verbs := []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	return slices.DeleteFunc(verbs, func(verb string) bool { return !may(verb, resource, namespace, name) })
}

func rightsOf(t *testing.T, account *rest.Config) rights {
	reviews := kubernetes.NewForConfigOrDie(account).AuthorizationV1().SelfSubjectAccessReviews()
	return func(verb, resource, namespace, name string) bool {
		resource, subresource, _ := strings.Cut(resource, "/")
		resource, group, _ := strings.Cut(resource, ".")
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: verb, Group: group, Resource: resource, Subresource: subresource, Namespace: namespace, Name: name,
		}
		review, err := reviews.Create(t.Context(), review, metav1.CreateOptions{})
		require.NoError(t, err)
		return review.Status.Allowed
	}
}

// checkAssignmentRights waits, because the authorizer learns of a new binding from a watch.
func checkAssignmentRights(t *testing.T, account *rest.Config, want ...string) {
	t.Helper()
	may := rightsOf(t, account)
	operator.Eventually(t, func() error {
		return bedtest.Differs(want, may.verbs("vipassignments.kube-vip-balancer.io", "", ""))
	})
}

func (s shipped) testViewerRole(t *testing.T) {
	var role rbacv1.ClusterRole
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Name: "kube-vip-balancer-viewer"}, &role))
	assert.Equal(t, "true", role.Labels["rbac.authorization.k8s.io/aggregate-to-view"])
	s.bind(t, "viewer", role.Name)
	s.newToken(t, "viewer")
	checkAssignmentRights(t, s.signIn(t, "viewer"), "get", "list", "watch")
}

func (s shipped) testPermissions(t *testing.T) {
	checkAssignmentRights(t, s.ProductConfig, "list", "watch", "create", "update", "delete")
	may := rightsOf(t, s.ProductConfig)
	require.True(t, may("list", "pods", "", ""))

	writes := []string{"create", "update", "patch", "delete", "deletecollection"}
	for _, verb := range writes {
		assert.False(t, may(verb, "customresourcedefinitions.apiextensions.k8s.io", "", ""), "may %s definitions", verb)
	}
	for _, namespace := range []string{"", s.namespace, metav1.NamespaceSystem} {
		for _, verb := range append(writes, "get", "list", "watch") {
			for _, name := range []string{"", s.pod(t).Spec.Volumes[0].Secret.SecretName, operator.CACertificate} {
				assert.False(t, may(verb, "secrets", namespace, name), "may %s Secret %q in %q", verb, name, namespace)
			}
		}
		// An admission policy narrows this to the withdrawal of a dead node's pods.
		assert.Equal(t, []string{"get", "patch"}, may.verbs("pods/status", namespace, ""))
		readOnly := []string{"pods", "pods/eviction", "pods/exec", "nodes", "nodes/status", "nodes/proxy"}
		for _, resource := range readOnly {
			for _, verb := range writes {
				assert.False(t, may(verb, resource, namespace, ""), "may %s %s in %q", verb, resource, namespace)
			}
		}
	}
}

func (s shipped) testMetricsAccess(t *testing.T) {
	stranger, reader := s.newToken(t, "stranger"), s.metricsReader(t, "scraper")
	scraper := s.scraper(t)
	for _, product := range []*bed.Product{s.webhook, s.balancer} {
		operator.Eventually(t, func() error {
			metrics, err := scraper.Scrape(t.Context(), product.MetricsAddress, reader)
			if err == nil {
				require.True(t, metrics.Has("go_goroutines"))
			}
			return err
		})
		_, err := scraper.Scrape(t.Context(), product.MetricsAddress, "")
		require.ErrorContains(t, err, "401 Unauthorized")
		_, err = scraper.Scrape(t.Context(), product.MetricsAddress, stranger)
		require.ErrorContains(t, err, "403 Forbidden")
		_, err = product.Metrics(t.Context())
		require.ErrorContains(t, err, "400 Bad Request", "plain HTTP")
	}
}

func (s *site) scraper(t *testing.T) operator.Scraper {
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	return operator.Scraper{Namespace: s.namespace, CA: secret.Data[operator.CAKey]}
}

func (s *site) newToken(t *testing.T, name string) string {
	require.NoError(t, s.Client.Create(t.Context(), &corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
	}))
	return s.signIn(t, name).BearerToken
}

// metricsReader returns the token of a new ServiceAccount that is bound to the chart's role for scrapers.
func (s *site) metricsReader(t *testing.T, name string) string {
	s.bind(t, name, "kube-vip-balancer-metrics-reader")
	return s.newToken(t, name)
}

func (s *site) bind(t *testing.T, name, role string) {
	require.NoError(t, s.Client.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: name}},
	}))
}
