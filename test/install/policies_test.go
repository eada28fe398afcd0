package install

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

func (s *site) policies(t *testing.T) map[string]v1alpha1.VIPPolicy {
	var list v1alpha1.VIPPolicyList
	operator.Eventually(t, func() error { return s.Client.List(t.Context(), &list) })
	byName := map[string]v1alpha1.VIPPolicy{}
	for _, policy := range list.Items {
		byName[policy.Name] = policy
	}
	return byName
}

func TestOneHelmInstallMakesPoliciesThatUpgradesKeepInStep(t *testing.T) {
	s := newSite(t, bed.ProductNamespace)
	const all, edge = `"all": {"priority": "*", "spread": "all"}`, `"edge": {"allowedNodes": {"matchLabels": {"a": "b"}}}`
	s.helm(t, `--set-json=policies={`+all+`, `+edge+`, "brief": {}}`)
	installed := s.policies(t)
	require.Len(t, installed, 3)
	assert.Equal(t, v1alpha1.VIPPolicySpec{Priority: "*", Spread: "all"}, installed["all"].Spec)

	s.helm(t, `--set-json=policies={"all": {"spread": "every"}, `+edge+`}`)
	upgraded := s.policies(t)
	assert.NotContains(t, upgraded, "brief")
	assert.Equal(t, "every", upgraded["all"].Spec.Spread)
	assert.Empty(t, upgraded["all"].Spec.Priority)
	assert.Equal(t, installed["edge"].UID, upgraded["edge"].UID, "a hard rule must not lapse in an upgrade")

	s.helm(t, `--set-json=policies={"all": {"spread": "every"}}`)
	assert.NotContains(t, s.policies(t), "edge")
	assert.Equal(t, installed["all"].UID, s.policies(t)["all"].UID)

	operator.Helm(t, s.Bed, "rollback", operator.Name, "1", "--namespace="+s.namespace)
	for name, policy := range installed {
		assert.Equal(t, policy.Spec, s.policies(t)[name].Spec, "%s after a rollback to the first revision", name)
	}
}

func TestHelmUninstallKeepsThePoliciesThatItDidNotMake(t *testing.T) {
	s := newSite(t, bed.ProductNamespace)
	// The agents' namespace could not be made a second time: no controller is there to finish deleting it.
	const withoutAgents = "--set=agent.enabled=false"
	uninstall := func() { operator.Helm(t, s.Bed, "uninstall", operator.Name, "--namespace="+s.namespace) }
	s.helm(t, withoutAgents, "--set=policies.first.spread=all")
	mine := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: "mine"}, Spec: v1alpha1.VIPPolicySpec{Priority: "*"}}
	require.NoError(t, s.Client.Create(t.Context(), mine))

	uninstall()
	s.helm(t, withoutAgents, "--set=policies.second.spread=all")
	policies := s.policies(t)
	assert.Equal(t, mine.UID, policies["mine"].UID)
	assert.ElementsMatch(t, []string{"mine", "second"}, slices.Collect(maps.Keys(policies)))

	uninstall()
	assert.Equal(t, []string{"mine"}, slices.Collect(maps.Keys(s.policies(t))))
}
