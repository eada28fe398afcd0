// Package certmanager runs cert-manager's own controllers, injector and webhook inside a test, because its module
// has no programs.
package certmanager

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	cmclient "github.com/cert-manager/cert-manager/pkg/client/clientset/versioned"
	cmwebhook "github.com/cert-manager/cert-manager/test/webhook"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// Namespace holds the Secrets of ClusterIssuers.
const Namespace = "cert-manager"

const patience = 2 * time.Minute

// A CertManager serves one bed until the test ends.
type CertManager struct {
	Client *cmclient.Clientset
	bed    *bed.Bed
}

// Start returns once cert-manager's webhook refuses an invalid Certificate. It logs to the bed's folder.
func Start(t *testing.T, b *bed.Bed) *CertManager {
	t.Helper()
	ctx := t.Context()
	logTo(t, filepath.Join(b.Dir, "cert-manager.log"))
	c := &CertManager{Client: cmclient.NewForConfigOrDie(b.Config), bed: b}
	require.NoError(t, b.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}))
	c.installDefinitions(t)
	c.startWebhook(t)

	injector, err := newInjector(ctx, b.Config)
	require.NoError(t, err)
	controllers, err := newControllers(ctx, b.Kubeconfig)
	require.NoError(t, err)
	for _, controller := range controllers {
		require.NoError(t, injector.Add(controller))
	}
	ended := make(chan error)
	go func() { ended <- injector.Start(ctx) }()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	return c
}

func logTo(t *testing.T, path string) {
	file, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	flags := flag.NewFlagSet("klog", flag.PanicOnError)
	klog.InitFlags(flags)
	require.NoError(t, flags.Parse([]string{"-logtostderr=false", "-one_output", "-stderrthreshold=FATAL", "-v=2"}))
	klog.SetOutput(file)
}

func (c *CertManager) installDefinitions(t *testing.T) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	require.NoError(t, err)
	_, err = envtest.InstallCRDs(c.bed.Config, envtest.CRDInstallOptions{
		Paths:              []string{filepath.Join(strings.TrimSpace(string(module)), "deploy", "crds")},
		ErrorIfPathMissing: true,
		MaxTime:            patience,
	})
	require.NoError(t, err)
}

// startWebhook registers it with the rules of cert-manager's chart.
func (c *CertManager) startWebhook(t *testing.T) {
	ctx := t.Context()
	server, stop := cmwebhook.StartWebhookServer(t, []string{"--kubeconfig=" + c.bed.Kubeconfig})
	t.Cleanup(stop)
	at := func(path string) admissionv1.WebhookClientConfig {
		return admissionv1.WebhookClientConfig{URL: ptr.To(server.URL + path), CABundle: server.CAPEM}
	}
	on := func(resource string, operations ...admissionv1.OperationType) []admissionv1.RuleWithOperations {
		rule := admissionv1.Rule{
			APIGroups: []string{"cert-manager.io"}, APIVersions: []string{"v1"}, Resources: []string{resource},
		}
		return []admissionv1.RuleWithOperations{{Operations: operations, Rule: rule}}
	}
	const name = "webhook.cert-manager.io"
	meta := metav1.ObjectMeta{Name: "cert-manager-webhook"}
	none, versions := ptr.To(admissionv1.SideEffectClassNone), []string{"v1"}
	require.NoError(t, c.bed.Client.Create(ctx,
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admissionv1.MutatingWebhook{{
			Name: name, SideEffects: none, AdmissionReviewVersions: versions,
			ClientConfig: at("/mutate"), Rules: on("certificaterequests", admissionv1.Create),
		}}}))
	require.NoError(t, c.bed.Client.Create(ctx,
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admissionv1.ValidatingWebhook{{
			Name: name, SideEffects: none, AdmissionReviewVersions: versions,
			ClientConfig: at("/validate"), Rules: on("*/*", admissionv1.Create, admissionv1.Update),
		}}}))

	nameless := &cmapi.Certificate{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       cmapi.CertificateSpec{SecretName: "probe", IssuerRef: cmmeta.IssuerReference{Name: "probe"}},
	}
	require.NoError(t, bed.Until(ctx, patience, func() error {
		return c.checkRefused(ctx, nameless)
	}))
}

func (c *CertManager) checkRefused(ctx context.Context, certificate *cmapi.Certificate) error {
	_, err := c.Client.CertmanagerV1().Certificates(Namespace).Create(ctx, certificate, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll},
	})
	if err == nil || !strings.Contains(err.Error(), "denied the request") {
		return fmt.Errorf("cert-manager's webhook did not refuse an invalid Certificate: %w", err)
	}
	return nil
}
