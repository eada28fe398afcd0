package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// ownSecret returns a serving certificate that cert-manager knows nothing of, and the flags that name it.
// Its tls.crt ends with its CA.
func (s *site) ownSecret(t *testing.T) (secret *corev1.Secret, flags []string) {
	chain, key, err := cert.GenerateSelfSignedCertKey("kube-vip-balancer-webhook."+s.namespace+".svc", nil, nil)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, chain, 0o600))
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "mine"},
		Data:       map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key},
	}, []string{"--set=tls.secretName=mine", "--set-file=tls.caBundle=" + path}
}

func TestOwnSecretNeedsNoCertManager(t *testing.T) {
	s := newSiteWithoutCertManager(t, "edge")
	secret, flags := s.ownSecret(t)
	s.helm(t, flags...)
	s.runPodWith(t, secret)
	s.awaitWorking(t, secret, secret.Data[corev1.TLSCertKey])

	log, _ := s.helmTest(t)
	assert.Contains(t, log, "KubeVipNotFound")
	assert.NotRegexp(t, "NoCertManager|CertificateMissing", log)
}

func TestFromCertManagerToAnOwnSecretAndBack(t *testing.T) {
	s := newSite(t, "edge")
	await := func(ca []byte) {
		t.Helper()
		operator.Eventually(t, func() error { return operator.CheckTrusts(t.Context(), s.Bed, ca) })
	}
	s.helm(t)
	builtIn := s.certManager.Issued(t, s.namespace, operator.CACertificate).Data[corev1.TLSCertKey]
	await(builtIn)

	// The injector owns the CA's field until it is taken from it.
	secret, flags := s.ownSecret(t)
	s.helm(t, append(flags, "--force-conflicts")...)
	await(secret.Data[corev1.TLSCertKey])
	s.helm(t, "--reuse-values")

	s.helm(t, "--reset-values")
	await(builtIn)
}
