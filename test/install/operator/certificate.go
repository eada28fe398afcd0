package operator

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

// CAKey is where cert-manager puts the issuer's certificate in a Secret.
const CAKey = "ca.crt"

// Leaf returns the first certificate of a Secret.
func Leaf(t *testing.T, secret *corev1.Secret) *x509.Certificate {
	t.Helper()
	chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	require.NoError(t, err)
	return chain[0]
}

// trustOnly accepts no certificate but the one that ca has signed for the install in namespace.
func trustOnly(ca []byte, namespace string) (*tls.Config, error) {
	roots, err := cert.NewPoolFromBytes(ca)
	return &tls.Config{RootCAs: roots, ServerName: "kube-vip-balancer-webhook." + namespace + ".svc"}, err
}

// CheckServes passes if a new connection gets this certificate, and can verify it with ca as the API server would.
func CheckServes(ctx context.Context, address, namespace string, leaf *x509.Certificate, ca []byte) error {
	trust, err := trustOnly(ca, namespace)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	dialer := tls.Dialer{Config: trust}
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	if served := connection.(*tls.Conn).ConnectionState().PeerCertificates[0]; !served.Equal(leaf) {
		return fmt.Errorf("%s serves certificate %x, want %x", address, served.SerialNumber, leaf.SerialNumber)
	}
	return nil
}
