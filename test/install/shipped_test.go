package install

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const expiryMetric = "kube_vip_balancer_certificate_expiry_timestamp_seconds"

// shipped is manifests/install.yaml, running.
type shipped struct {
	*site
	webhook, balancer *bed.Product
}

func TestShippedManifest(t *testing.T) {
	s := shipped{site: newSite(t, bed.ProductNamespace)}
	manifest, err := os.ReadFile(operator.Path(t, "manifests/install.yaml"))
	require.NoError(t, err)
	s.create(t, string(manifest))
	s.webhook, s.balancer = s.runPod(t)
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	s.awaitWorking(t, secret, secret.Data[operator.CAKey])

	t.Run("the pod meets the restricted level", s.testPodSecurity)
	t.Run("the ServiceAccount has no more than it needs", s.testPermissions)
	t.Run("the agent's pod has the host's network and two capabilities", s.testAgentPod)
	t.Run("the agent's ServiceAccount has no more than it needs", s.testAgentPermissions)
	t.Run("viewers may read assignments", s.testViewerRole)
	t.Run("it ships the definition", func(t *testing.T) { s.hasColumn(t, "HOLDER") })
	t.Run("metrics need the reader role", s.testMetricsAccess)
	t.Run("a renewal fails no request", s.testRenewal)
	t.Run("a renewed CA keeps the old leaf trusted", s.testCARenewal)
	t.Run("a broken certificate does not stop the balancer", s.testBrokenCertificate)
	t.Run("ReadStatus", s.testReadStatus)
}

func (s shipped) testRenewal(t *testing.T) {
	scraper, reader := s.scraper(t), s.metricsReader(t, "renewal")
	awaitExpiry := func(certificate string, want time.Time) {
		operator.Eventually(t, func() error {
			metrics, err := scraper.Scrape(t.Context(), s.webhook.MetricsAddress, reader)
			if err != nil {
				return err
			}
			expiry, err := metrics.Sum(expiryMetric, "certificate", certificate)
			return errors.Join(err, bedtest.Equal("the expiry of "+certificate, int64(expiry), want.Unix()))
		})
	}
	old := operator.Leaf(t, s.certManager.Issued(t, s.namespace, operator.ServingCertificate))
	require.Equal(t, 720*time.Hour, old.NotAfter.Sub(old.NotBefore))
	awaitExpiry("serving", old.NotAfter)
	awaitExpiry("ca", operator.Leaf(t, s.certManager.Issued(t, s.namespace, operator.CACertificate)).NotAfter)
	awaitLaterSecond(t, old.NotBefore)

	operator.UnderWrites(t, s.Bed, func() {
		// Twice, because a watch on the files can be lost at the first swap.
		for range 2 {
			secret := s.certManager.Renew(t, s.namespace, operator.ServingCertificate)
			s.mount(t, secret)
			s.awaitWorking(t, secret, secret.Data[operator.CAKey])
			renewed := operator.Leaf(t, secret)
			require.True(t, renewed.NotAfter.After(old.NotAfter))
			require.NotEqual(t, old.RawSubjectPublicKeyInfo, renewed.RawSubjectPublicKeyInfo)
			awaitExpiry("serving", renewed.NotAfter)
			ca := secret.Data[operator.CAKey]
			require.NoError(t, operator.CheckServes(t.Context(), s.balancer.MetricsAddress, s.namespace, renewed, ca))
		}
	})
	require.True(t, s.webhook.Running())
}

// awaitLaterSecond is needed because a certificate's times are whole seconds.
func awaitLaterSecond(t *testing.T, than time.Time) {
	require.NoError(t, bed.Sleep(t.Context(), time.Until(than.Add(time.Second))))
}

func (s shipped) testCARenewal(t *testing.T) {
	old := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	operator.UnderWrites(t, s.Bed, func() {
		ca := s.certManager.Renew(t, s.namespace, operator.CACertificate).Data[operator.CAKey]
		require.NotEqual(t, old.Data[operator.CAKey], ca)
		s.awaitWorking(t, old, old.Data[operator.CAKey])

		// The API server gets the new CA with the next leaf, a minute or so before the pod gets that leaf.
		renewed := s.certManager.Renew(t, s.namespace, operator.ServingCertificate)
		s.awaitWorking(t, old, ca)
		s.mount(t, renewed)
		s.awaitWorking(t, renewed, ca)
	})
}
