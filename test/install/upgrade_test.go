package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// The upgrades from 0.1.0, which had neither agents nor definitions, are tested beside those.
func TestHelmUpgradeAndRollbackKeepWhatTheLastReleaseStored(t *testing.T) {
	s := newSite(t, bed.ProductNamespace)
	s.addPrometheusOperatorKinds(t)
	// Twice, because only from its second revision on does a release have its policies in the manifest.
	for range 2 {
		s.helmChart(t, chartOf(bedtest.ReleaseOf(t, "0.2.0")), everythingOn...)
	}
	assignment := newAssignment()
	operator.Eventually(t, func() error { return s.Client.Create(t.Context(), assignment) })
	policy := s.policies(t)["edge"]
	ca := s.certManager.Issued(t, s.namespace, operator.CACertificate)
	checkKept := func(t *testing.T) {
		kept, err := s.Assignment(t.Context(), assignment.Name)
		require.NoError(t, err)
		assert.Equal(t, assignment, kept)
		assert.Equal(t, policy.UID, s.policies(t)["edge"].UID)
		assert.Equal(t, policy.Spec, s.policies(t)["edge"].Spec)
		assert.Equal(t, ca.Data, s.certManager.Issued(t, s.namespace, operator.CACertificate).Data)
		assert.NoError(t, s.Client.Update(t.Context(), kept, client.DryRunAll))
	}

	// Both ways must end in the same objects, though one reads nothing of the new values.yaml.
	var manifests []string
	ways := map[string][]string{"with new values": everythingOn, "with the old values": {"--reuse-values"}}
	for name, flags := range ways {
		t.Run(name, func(t *testing.T) {
			s.helm(t, flags...)
			checkKept(t)
			assert.Subset(t, s.agents(t).Template.Spec.Containers[0].Args, defaultAgentArgs)
			manifests = append(manifests, s.installedManifest(t))

			operator.Helm(t, s.Bed, "rollback", operator.Name, "2", "--namespace="+s.namespace)
			checkKept(t)
		})
	}
	require.Len(t, manifests, 2)
	assert.Equal(t, manifests[0], manifests[1])
}

func newAssignment() *v1alpha1.VIPAssignment {
	return &v1alpha1.VIPAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: "192.0.2.1"},
		Spec: v1alpha1.VIPAssignmentSpec{
			Addresses: []string{"192.0.2.1"}, Holder: "node-1", AnnouncedBy: v1alpha1.KubeVip,
			Services: []v1alpha1.ServiceReference{{Namespace: "default", Name: "web"}},
		},
	}
}
