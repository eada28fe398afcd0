package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestCommonLabelsAndAnnotationsAreOnEveryObjectAndInNoSelector(t *testing.T) {
	manifest, err := render(t, "--values=testdata/companions.yaml", useCompanyIssuer,
		"--set=tls.caBundle=-----BEGIN CERTIFICATE-----,networkPolicy.enabled=true,policies.all.spread=all",
		"--set=monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true",
		"--set-string=commonLabels.cost-centre=7,commonAnnotations.audited=true")
	require.NoError(t, err)
	for _, object := range decode(t, manifest) {
		name := object.GetKind() + " " + object.GetName()
		assert.Subset(t, object.GetLabels(),
			map[string]string{"cost-centre": "7", "app.kubernetes.io/name": "kube-vip-balancer"}, name)
		assert.Equal(t, "true", object.GetAnnotations()["audited"], name)
		if pod, found, _ := unstructured.NestedStringMap(object.Object, "spec", "template", "metadata", "labels"); found {
			assert.Equal(t, "7", pod["cost-centre"], name)
			selector, _, _ := unstructured.NestedStringMap(object.Object, "spec", "selector", "matchLabels")
			assert.Len(t, selector, 2, "the selector of %s cannot change in an upgrade", name)
		}
	}
}

func TestACommonLabelCannotWidenRights(t *testing.T) {
	keys := []string{`rbac\.authorization\.k8s\.io/aggregate-to-view`, `pod-security\.kubernetes\.io/enforce`}
	for _, key := range keys {
		_, err := render(t, "--set-string=commonLabels."+key+"=true")
		assert.ErrorContains(t, err, "invalid propertyName", key)
	}
}
