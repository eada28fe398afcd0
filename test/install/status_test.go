package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/certs"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// testReadStatus ends by deleting the Certificate.
func (s shipped) testReadStatus(t *testing.T) {
	ctx, key := t.Context(), s.key(operator.ServingCertificate)
	certificates := s.certManager.Client.CertmanagerV1().Certificates(s.namespace)
	// As the product sets its client up.
	config := rest.CopyConfig(s.ProductConfig)
	config.ContentType = runtime.ContentTypeProtobuf

	leaf := operator.Leaf(t, s.certManager.Issued(t, s.namespace, key.Name))
	operator.Eventually(t, func() error {
		status, err := certs.ReadStatus(ctx, config, key)
		if err == nil && (!status.Ready || !status.NotAfter.Equal(leaf.NotAfter)) {
			err = fmt.Errorf("got %+v, want ready until %s", status, leaf.NotAfter)
		}
		return err
	})

	_, err := certs.ReadStatus(ctx, config, s.key(operator.CACertificate))
	require.True(t, apierrors.IsForbidden(err), "reading another Certificate: %v", err)

	_, err = certificates.Patch(ctx, key.Name, types.MergePatchType, []byte(`{"spec": {"issuerRef": {"name": "absent"}}}`),
		metav1.PatchOptions{})
	require.NoError(t, err)
	operator.Eventually(t, func() error {
		status, err := certs.ReadStatus(ctx, config, key)
		require.NoError(t, err)
		require.False(t, status.Ready)
		if !strings.Contains(status.Message, "Issuing") {
			return fmt.Errorf("the message %q does not say that an issuance is under way", status.Message)
		}
		t.Log("With a missing issuer it says:", status.Message)
		return nil
	})

	require.NoError(t, certificates.Delete(ctx, key.Name, metav1.DeleteOptions{}))
	_, err = certs.ReadStatus(ctx, config, key)
	require.True(t, apierrors.IsNotFound(err), "reading a missing Certificate: %v", err)
}
