package install

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/certmanager"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const companyIssuer = `
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: self-signed}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: company, namespace: cert-manager}
spec: {isCA: true, commonName: Company, secretName: company, issuerRef: {name: self-signed, kind: ClusterIssuer}}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: company}
spec: {ca: {secretName: company}}
`

const useCompanyIssuer = "--set=tls.issuerRef.name=company,tls.issuerRef.kind=ClusterIssuer"

// addCompanyIssuer returns its CA.
func (s *site) addCompanyIssuer(t *testing.T) []byte {
	s.create(t, companyIssuer)
	return s.certManager.Issued(t, certmanager.Namespace, "company").Data[corev1.TLSCertKey]
}

// bundleWith returns a tls.caBundle and its flag. A second CA in it tells it apart from the issuer's own ca.crt.
func bundleWith(t *testing.T, ca []byte) (bundle []byte, flag string) {
	other, _, err := cert.GenerateSelfSignedCertKey("other", nil, nil)
	require.NoError(t, err)
	bundle = slices.Concat(ca, other)
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, bundle, 0o600))
	return bundle, "--set-file=tls.caBundle=" + path
}

func TestOwnIssuer(t *testing.T) {
	s := newSite(t, "edge")
	ca := s.addCompanyIssuer(t)
	s.helm(t, useCompanyIssuer)
	s.runPod(t)
	s.awaitWorking(t, s.certManager.Issued(t, s.namespace, operator.ServingCertificate), ca)

	var secrets corev1.SecretList
	require.NoError(t, s.Client.List(t.Context(), &secrets, client.InNamespace(s.namespace), client.MatchingFields{
		"type": string(corev1.SecretTypeTLS),
	}))
	require.Len(t, secrets.Items, 1, "the built-in CA was made too")
}

func TestOwnIssuerThatSuppliesNoCA(t *testing.T) {
	s := newSite(t, "edge")
	bundle, useBundle := bundleWith(t, s.addCompanyIssuer(t))
	s.helm(t, useCompanyIssuer, useBundle)
	webhook, _ := s.runPod(t)
	secret := s.certManager.Issued(t, s.namespace, operator.ServingCertificate)
	delete(secret.Data, operator.CAKey)
	s.mount(t, secret)
	require.NoError(t, webhook.Restart(t.Context()))
	s.awaitWorking(t, secret, bundle)
}

// Helm applies on the server, and fails if the chart sets a field that the injector owns.
func TestChangeOfIssuer(t *testing.T) {
	s := newSite(t, "edge")
	company := s.addCompanyIssuer(t)
	bundle, useBundle := bundleWith(t, company)
	await := func(issuer, trusted []byte) {
		t.Helper()
		require.Equal(t, string(issuer),
			string(s.certManager.Issued(t, s.namespace, operator.ServingCertificate).Data[operator.CAKey]))
		operator.Eventually(t, func() error { return operator.CheckTrusts(t.Context(), s.Bed, trusted) })
	}
	s.helm(t)
	builtIn := s.certManager.Issued(t, s.namespace, operator.CACertificate).Data[corev1.TLSCertKey]
	await(builtIn, builtIn)
	s.helm(t, useCompanyIssuer, useBundle)
	await(company, bundle)
	s.helm(t, "--reset-values")
	await(builtIn, builtIn)
}
