package certmanager

import (
	"bytes"
	"fmt"
	"testing"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// Issued waits until a Certificate is Ready with no issuance under way, and returns its Secret.
func (c *CertManager) Issued(t *testing.T, namespace, name string) *corev1.Secret {
	t.Helper()
	var secret *corev1.Secret
	require.NoError(t, bed.Until(t.Context(), patience, func() error {
		certificate, err := c.Client.CertmanagerV1().Certificates(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := cmapi.CertificateCondition{
			Type: cmapi.CertificateConditionReady, Status: cmmeta.ConditionTrue, ObservedGeneration: certificate.Generation,
		}
		if !apiutil.CertificateHasConditionWithObservedGeneration(certificate, ready) ||
			apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionIssuing) != nil {
			return fmt.Errorf("%s has not been issued: %+v", name, certificate.Status.Conditions)
		}
		secret, err = c.bed.Clientset.CoreV1().Secrets(namespace).Get(
			t.Context(), certificate.Spec.SecretName, metav1.GetOptions{},
		)
		return err
	}))
	return secret
}

// Renew does what "cmctl renew" does, and returns the new Secret.
func (c *CertManager) Renew(t *testing.T, namespace, name string) *corev1.Secret {
	t.Helper()
	old := c.Issued(t, namespace, name)
	certificates := c.Client.CertmanagerV1().Certificates(namespace)
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		certificate, err := certificates.Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		apiutil.SetCertificateCondition(certificate, certificate.Generation, cmapi.CertificateConditionIssuing,
			cmmeta.ConditionTrue, "ManuallyTriggered", "Renewed by a test")
		_, err = certificates.UpdateStatus(t.Context(), certificate, metav1.UpdateOptions{})
		return err
	}))
	renewed := c.Issued(t, namespace, name)
	require.False(t, bytes.Equal(old.Data[corev1.TLSCertKey], renewed.Data[corev1.TLSCertKey]),
		"the certificate is the same after a renewal")
	return renewed
}
