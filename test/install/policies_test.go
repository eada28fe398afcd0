package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
}
