package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// everythingOn has the chart render each of its optional parts.
var everythingOn = []string{
	"--values=testdata/companions.yaml", "--values=testdata/network-policy.yaml", "--set=createNamespace=false",
	withMonitoring, `--set-json=policies={"edge": {"priority": "n2, n1", "match": {"addresses": ["192.0.2.0/24"]}}}`,
}

func TestKubernetesVersions(t *testing.T) {
	folder := os.Getenv("OLDEST_KUBERNETES")
	if folder == "" {
		t.Skip(`run "make test-versions"`)
	}
	var oldest, newest *version.Version
	t.Run("oldest", func(t *testing.T) {
		t.Setenv("TEST_ASSET_KUBE_APISERVER", filepath.Join(folder, "kube-apiserver"))
		s := newSite(t, bed.ProductNamespace)
		oldest = s.serverVersion(t)
		s.checkInstall(t)
	})
	t.Run("newest", func(t *testing.T) {
		s := newSite(t, bed.ProductNamespace)
		newest = s.serverVersion(t)
		s.checkInstall(t)
	})
	t.Run("the chart and the manual name those two", func(t *testing.T) {
		require.True(t, oldest != nil && newest != nil, "both API servers must have run")
		checkNamedVersions(t, oldest, newest)
	})
}

// serverVersion leaves the patch level out.
func (s *site) serverVersion(t *testing.T) *version.Version {
	info, err := s.Clientset.Discovery().ServerVersion()
	require.NoError(t, err)
	t.Log("Kubernetes", info.GitVersion)
	return version.MustParseMajorMinor(info.GitVersion)
}

func (s *site) checkInstall(t *testing.T) {
	s.addPrometheusOperatorKinds(t)
	s.helm(t, everythingOn...)
	s.checkNoFieldIsDropped(t, s.installedManifest(t))
	s.checkAddressPatterns(t)

	s.runPod(t)
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	s.awaitWorking(t, secret, secret.Data[operator.CAKey])
	s.checkPlacesAndFailsOver(t)
	s.checkTokenIsConfined(t)
}

// checkNoFieldIsDropped finds a field whose feature gate is off, which an API server discards without an error.
func (s *site) checkNoFieldIsDropped(t *testing.T, manifest string) {
	for _, rendered := range decode(t, manifest) {
		stored := rendered.DeepCopy()
		require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(rendered), stored))
		unstructured.RemoveNestedField(rendered.Object, "stringData")
		assert.Empty(t, missingFields("", rendered.Object, stored.Object), "%s %s", rendered.GetKind(), rendered.GetName())
	}
}

// missingFields returns the paths that rendered has and stored lacks.
func missingFields(path string, rendered, stored any) (missing []string) {
	switch rendered := rendered.(type) {
	case map[string]any:
		storedFields, _ := stored.(map[string]any)
		for name, value := range rendered {
			missing = append(missing, missingFields(path+"."+name, value, storedFields[name])...)
		}
	case []any:
		storedItems, _ := stored.([]any)
		if len(storedItems) < len(rendered) {
			return []string{path}
		}
		for i, item := range rendered {
			missing = append(missing, missingFields(fmt.Sprintf("%s[%d]", path, i), item, storedItems[i])...)
		}
	default:
		if rendered != nil && stored == nil {
			return []string{path}
		}
	}
	return missing
}

// checkPlacesAndFailsOver has the agents announce a VIP by the chart's own VIPPolicy.
func (s *site) checkPlacesAndFailsOver(t *testing.T) {
	const vip = "192.0.2.1"
	ctx, segment := t.Context(), &standin.Segment{}
	for _, name := range []string{"n1", "n2"} {
		node, err := s.AddNode(ctx, bed.NodeSpec{Name: name})
		require.NoError(t, err)
		_, err = node.StartKubeVIP(ctx, segment, bed.KubeVIPSpec{})
		require.NoError(t, err)
		_, err = node.StartAgent(ctx, segment, bed.AgentSpec{})
		require.NoError(t, err)
	}
	serveFrom := func(holder string, nodes ...string) {
		require.NoError(t, s.SetEndpoints(ctx, metav1.NamespaceDefault, "web", nodes...))
		operator.Eventually(t, func() error {
			assignment, err := s.Assignment(ctx, vip)
			return errors.Join(err,
				bedtest.Equal("the announcer", assignment.Spec.AnnouncedBy, v1alpha1.Agent),
				bedtest.Equal("the assigned holder", assignment.Spec.Holder, holder),
				bedtest.Differs([]string{holder}, segment.Holders(vip)))
		})
	}
	_, err := s.AddService(ctx, bed.ServiceSpec{Namespace: metav1.NamespaceDefault, Name: "web", VIP: vip})
	require.NoError(t, err)
	serveFrom("n2", "n1", "n2")
	serveFrom("n1", "n1")
}

func checkNamedVersions(t *testing.T, oldest, newest *version.Version) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	says := func(name, sentence string) {
		assert.True(t, strings.Contains(read(operator.Path(t, name)), sentence), "%s does not say %q", name, sentence)
	}
	says("manifests/chart/Chart.yaml", fmt.Sprintf(`kubeVersion: ">=%s.0-0"`, oldest))
	says("docs/install.md", fmt.Sprintf("tested on Kubernetes %s and %s", oldest, newest))

	pages, err := filepath.Glob(operator.Path(t, "docs/*.md"))
	require.NoError(t, err)
	mention := regexp.MustCompile(`Kubernetes\s(1\.\d+)(\sor\slater)?`)
	for _, page := range append(pages, operator.Path(t, "README.md")) {
		for _, match := range mention.FindAllStringSubmatch(read(page), -1) {
			named, isMinimum := version.MustParseMajorMinor(match[1]), match[2] != ""
			if isMinimum {
				assert.Equal(t, oldest.String(), named.String(), "the minimum in %s", page)
			}
			assert.True(t, named.AtLeast(oldest) && newest.AtLeast(named), "%s names %s", page, match[0])
		}
	}
}
