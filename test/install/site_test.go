package install

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/certmanager"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// A site is a cluster that has cert-manager, and the namespace for the product.
type site struct {
	*bed.Bed
	certManager *certmanager.CertManager
	namespace   string
	// webhookAddress and secretDir stand for the pod's address and its Secret volume.
	webhookAddress, secretDir string
}

func newSite(t *testing.T, namespace string) *site {
	s := newSiteWithoutCertManager(t, namespace)
	s.certManager = certmanager.Start(t, s.Bed)
	return s
}

func newSiteWithoutCertManager(t *testing.T, namespace string) *site {
	b := operator.StartBed(t, bed.Options{})
	address, err := bed.FreeAddress("127.0.0.1")
	require.NoError(t, err)
	return &site{Bed: b, namespace: namespace, webhookAddress: address, secretDir: t.TempDir()}
}

func decode(t *testing.T, text string) []*unstructured.Unstructured {
	objects, err := bed.DecodeManifest(text)
	require.NoError(t, err)
	return objects
}

// create goes once through the objects in their order, as kubectl does, and allows no unknown field.
func (s *site) create(t *testing.T, manifest string) {
	t.Helper()
	for _, object := range decode(t, manifest) {
		require.NoError(t, s.Client.Create(t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict)))
	}
}

func (s *site) helm(t *testing.T, flags ...string) {
	t.Helper()
	s.helmChart(t, operator.Path(t, "manifests/chart"), flags...)
}

func (s *site) helmChart(t *testing.T, chart string, flags ...string) {
	t.Helper()
	args := []string{"upgrade", "--install", operator.Name, chart, "--namespace=" + s.namespace, "--create-namespace"}
	operator.Helm(t, s.Bed, append(args, flags...)...)
}

// uninstallAll also deletes the definition that Helm keeps, which no other namespace's release could take over.
func (s *site) uninstallAll(t *testing.T) {
	operator.Helm(t, s.Bed, "uninstall", operator.Name, "--namespace="+s.namespace)
	definition := decode(t, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "+
		"metadata: {name: vippolicies.kube-vip-balancer.io}}")[0]
	operator.Eventually(t, func() error {
		err := s.Client.Delete(t.Context(), definition)
		return bedtest.Equal("the definition is gone", apierrors.IsNotFound(err), true)
	})
}

func (s *site) installedManifest(t *testing.T) string {
	return operator.Helm(t, s.Bed, "get", "manifest", operator.Name, "--namespace="+s.namespace)
}

func (s *site) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

func (s *site) pod(t *testing.T) corev1.PodTemplateSpec {
	var deployment appsv1.Deployment
	require.NoError(t, s.Client.Get(t.Context(), s.key(operator.Name), &deployment))
	return deployment.Spec.Template
}

func (s *site) signIn(t *testing.T, serviceAccount string) *rest.Config {
	config, err := s.SignIn(t.Context(), s.namespace, serviceAccount)
	require.NoError(t, err)
	return config
}

// runPod does the kubelet's part: it runs the Deployment's containers with their own arguments, ServiceAccount and
// Secret. Only the addresses and the folder differ.
func (s *site) runPod(t *testing.T) (webhook, balancer *bed.Product) {
	t.Helper()
	return s.runPodWith(t, s.certManager.Issued(t, s.namespace, operator.ServingCertificate))
}

func (s *site) runPodWith(t *testing.T, secret *corev1.Secret) (webhook, balancer *bed.Product) {
	t.Helper()
	pod := s.pod(t).Spec
	require.Equal(t, secret.Name, pod.Volumes[0].Secret.SecretName)
	s.mount(t, secret)
	s.ProductConfig, s.ProductKubeconfig = s.signIn(t, pod.ServiceAccountName), filepath.Join(s.Dir, "product.kubeconfig")
	require.NoError(t, bed.WriteKubeconfig(s.ProductKubeconfig, s.ProductConfig))

	webhookArgs, balancerArgs := s.localArgs(pod, 0, secret), s.localArgs(pod, 1, secret)
	require.Equal(t, []string{"webhook", "balancer"}, []string{webhookArgs[0], balancerArgs[0]})
	webhook, err := s.StartWebhook(t.Context(),
		append(webhookArgs[1:], "--cert-dir="+s.secretDir, "--webhook-bind-address="+s.webhookAddress)...)
	require.NoError(t, err)
	balancer, err = s.StartBalancer(t.Context(), balancerArgs[1:]...)
	require.NoError(t, err)
	s.route(t)
	return webhook, balancer
}

// localArgs returns a container's arguments without its addresses, and with secretDir wherever it mounts the Secret.
func (s *site) localArgs(pod corev1.PodSpec, index int, secret *corev1.Secret) []string {
	container := pod.Containers[index]
	args := slices.DeleteFunc(slices.Clone(container.Args), func(arg string) bool {
		return strings.Contains(arg, "-bind-address=")
	})
	for _, mount := range container.VolumeMounts {
		isOfSecret := slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool {
			return volume.Name == mount.Name && volume.Secret != nil && volume.Secret.SecretName == secret.Name
		})
		if !isOfSecret {
			continue
		}
		for i, arg := range args {
			args[i] = strings.Replace(arg, "="+mount.MountPath, "="+s.secretDir, 1)
		}
	}
	return args
}

// mount writes a Secret as the kubelet does: into a new folder, to which one link is then turned.
func (s *site) mount(t *testing.T, secret *corev1.Secret) {
	data := filepath.Join(s.secretDir, "..data")
	old, _ := os.Readlink(data)
	folder, err := os.MkdirTemp(s.secretDir, "..version")
	require.NoError(t, err)
	for name, content := range secret.Data {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(s.secretDir, name)); !os.IsExist(err) {
			require.NoError(t, err)
		}
	}
	require.NoError(t, os.Symlink(folder, data+"_tmp"))
	require.NoError(t, os.Rename(data+"_tmp", data))
	require.NoError(t, os.RemoveAll(old))
}

// route does kube-proxy's part. The webhooks keep their Service reference, so the API server still checks the
// certificate against the Service's name and the injected CA.
func (s *site) route(t *testing.T) {
	service := &corev1.Service{}
	require.NoError(t, s.Client.Get(t.Context(), s.key("kube-vip-balancer-webhook"), service))
	service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"}
	require.NoError(t, s.Client.Update(t.Context(), service))

	_, portText, _ := net.SplitHostPort(s.webhookAddress)
	port, err := strconv.Atoi(portText)
	require.NoError(t, err)
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind + "List"))
		require.NoError(t, s.Client.List(t.Context(), list, operator.Ours))
		for _, configuration := range list.Items {
			for i := range configuration.Object["webhooks"].([]any) {
				const setPort = `[{"op": "add", "path": "/webhooks/%d/clientConfig/service/port", "value": %d}]`
				patch := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, setPort, i, port))
				require.NoError(t, s.Client.Patch(t.Context(), &configuration, patch))
			}
		}
	}
}

// awaitWorking waits until the API server trusts ca, and gets its answers from a webhook that serves the Secret.
func (s *site) awaitWorking(t *testing.T, secret *corev1.Secret, ca []byte) {
	t.Helper()
	operator.Eventually(t, func() error {
		return errors.Join(
			operator.CheckTrusts(t.Context(), s.Bed, ca),
			operator.CheckServes(t.Context(), s.webhookAddress, s.namespace, operator.Leaf(t, secret), ca),
			operator.CheckValidates(t.Context(), s.Bed),
		)
	})
}
