package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var issued = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func writePair(t *testing.T, dir, name string, life time.Duration) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: issued, NotAfter: issued.Add(life)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err, certErr, keyErr, os.WriteFile(filepath.Join(dir, name+".crt"), certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, name+".key"), keyPEM, 0o600))
}

func TestAnExpiredCertificateFailsReadinessUntilItIsRenewed(t *testing.T) {
	dir, clock := t.TempDir(), clocktesting.NewFakeClock(issued)
	writePair(t, dir, "tls", time.Hour)
	writePair(t, dir, "ca", 100*time.Hour)
	serving, err := Load(clock, dir)
	must(t, err, serving.Check(nil))
	go func() { _ = serving.Start(t.Context()) }()

	clock.Step(61 * time.Minute)
	if err := serving.Check(nil); !strings.Contains(fmt.Sprint(err), "expired at 2030-01-01T01:00:00Z") {
		t.Fatalf("got %v", err)
	}
	writePair(t, dir, "tls", 2*time.Hour)
	must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) {
			return serving.Check(nil) == nil, nil
		}))
	const name = "kube_vip_balancer_certificate_expiry_timestamp_seconds"
	must(t, testutil.CollectAndCompare(serving, strings.NewReader(fmt.Sprintf(
		"# HELP %[1]s When the serving certificate, or the CA beside it, expires.\n# TYPE %[1]s gauge\n"+
			"%[1]s{certificate=\"ca\"} %[2]d\n%[1]s{certificate=\"serving\"} %[3]d\n",
		name, issued.Add(100*time.Hour).Unix(), issued.Add(2*time.Hour).Unix()))))
}

func TestAMissingCertificateNamesTheFolder(t *testing.T) {
	dir := t.TempDir()
	_, err := Load(clocktesting.NewFakeClock(issued), dir)
	if !strings.Contains(fmt.Sprint(err), "tls.crt and tls.key in "+dir) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnOverdueRenewalIsLookedInto(t *testing.T) {
	dir := t.TempDir()
	writePair(t, dir, "tls", 100*time.Hour)
	for age, want := range map[time.Duration]bool{74 * time.Hour: false, 76 * time.Hour: true} {
		serving, err := Load(clocktesting.NewFakeClock(issued.Add(age)), dir)
		must(t, err)
		var logged string
		logger := funcr.New(func(_, line string) { logged = line }, funcr.Options{})
		ctx, cancel := context.WithCancel(log.IntoContext(t.Context(), logger))
		cancel()
		serving.ReportOverdue(ctx, func(context.Context) (Status, error) {
			return Status{Message: "the issuer is gone"}, nil
		})
		if strings.Contains(logged, "the issuer is gone") != want {
			t.Errorf("at %v it logged %q", age, logged)
		}
	}
}
