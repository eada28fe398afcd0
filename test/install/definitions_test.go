package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// hasColumn waits until `kubectl get vipassignments` works, and prints the column.
func (s *site) hasColumn(t *testing.T, column string) {
	t.Helper()
	operator.Eventually(t, func() error {
		table, err := s.AssignmentTable(t.Context())
		if err != nil {
			return err
		}
		return bedtest.Equal(column+" is in "+table, strings.Contains(table, column), true)
	})
}

func chartOf(release bedtest.Release) string {
	return filepath.Join(release.Source, "manifests/chart")
}

// laterChart is this chart with a column of the definition renamed.
func laterChart(t *testing.T) string {
	chart := t.TempDir()
	require.NoError(t, os.CopyFS(chart, os.DirFS(operator.Path(t, "manifests/chart"))))
	definitions, err := filepath.Glob(filepath.Join(chart, "*", "*vipassignments.yaml"))
	require.NoError(t, err)
	require.Len(t, definitions, 1)
	text, err := os.ReadFile(definitions[0])
	require.NoError(t, err)
	renamed := strings.Replace(string(text), "name: Standby", "name: Understudy", 1)
	require.NoError(t, os.WriteFile(definitions[0], []byte(renamed), 0o600))
	return chart
}

func TestHelmUpgradeAddsTheDefinitionAndLaterUpdatesIt(t *testing.T) {
	s := newSite(t, bed.ProductNamespace)
	for name, flags := range map[string][]string{"with new values": nil, "with the old values": {"--reuse-values"}} {
		t.Run(name, func(t *testing.T) {
			// The agents' namespace could not be made a second time: no controller is there to finish deleting it.
			flags = append(flags, "--set=agent.enabled=false")
			// Going back to 0.1.0 removes the definition that the other case added.
			s.helmChart(t, chartOf(bedtest.ReleaseOf(t, "0.1.0")), "--set=replicas=3")
			operator.Eventually(t, func() error {
				_, err := s.AssignmentTable(t.Context())
				return bedtest.Equal("the kind is unknown", apierrors.IsNotFound(err), true)
			})

			s.helm(t, flags...)
			s.hasColumn(t, "STANDBY")
			assignment := newAssignment()
			operator.Eventually(t, func() error { return s.Client.Create(t.Context(), assignment) })

			s.helmChart(t, laterChart(t), flags...)
			s.hasColumn(t, "UNDERSTUDY")
			kept, err := s.Assignment(t.Context(), assignment.Name)
			require.NoError(t, err)
			require.Equal(t, assignment.UID, kept.UID)
		})
	}
}
