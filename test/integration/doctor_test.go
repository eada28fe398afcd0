package integration

import (
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// diagnoses waits until the doctor's findings are exactly the checks named, and it says the phrases.
func (s *site) diagnoses(checks string, phrases ...string) {
	s.Helper()
	s.Eventually(func() error {
		var diagnosis struct {
			Findings []struct{ Check, Cure string }
			Skipped  []string
		}
		c := s.start("doctor -o json")
		_ = c.cmd.Wait()
		c.decode(&diagnosis)
		found := diagnosis.Skipped
		for _, finding := range diagnosis.Findings {
			found = append(found, finding.Check)
			s.Must(bedtest.Equal("cure of "+finding.Check+" is empty", finding.Cure == "", false))
		}
		slices.Sort(found)
		s.Must(bedtest.Equal("exit status", c.cmd.ProcessState.ExitCode(), min(len(diagnosis.Findings), 1)))
		if err := bedtest.Equal("findings in "+c.text(), strings.Join(slices.Compact(found), " "), checks); err != nil {
			return err
		}
		return c.says(phrases...)
	})
}

// defineCertificates stands in for cert-manager, whose own controllers the install's tests run.
func (s *site) defineCertificates() {
	s.Helper()
	definition, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "certificates.cert-manager.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "cert-manager.io", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "certificates", Kind: "Certificate"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{
					Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
				},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)},
				},
			}},
		},
	})
	s.Must(err)
	s.Must(s.Client.Create(s.Context(), &unstructured.Unstructured{Object: definition}))
}

func (s *site) setCertificate(ready, message string, lifeLeft time.Duration) {
	s.Helper()
	certificate := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": map[string]any{
			"namespace": bed.ProductNamespace, "name": "kube-vip-balancer-webhook",
		},
	}}
	s.Must(client.IgnoreAlreadyExists(s.Client.Create(s.Context(), certificate)))
	s.Must(s.Client.Get(s.Context(), client.ObjectKeyFromObject(certificate), certificate))
	end := time.Now().Add(lifeLeft)
	certificate.Object["status"] = map[string]any{
		"notBefore": end.Add(-720 * time.Hour).Format(time.RFC3339), "notAfter": end.Format(time.RFC3339),
		"conditions": []any{
			map[string]any{
				"type": "Ready", "status": ready, "message": message, "observedGeneration": certificate.GetGeneration(),
			},
		},
	}
	s.Must(s.Client.Status().Update(s.Context(), certificate))
}

func (s *site) deleteService(name string) {
	s.Helper()
	s.Must(s.Clientset.CoreV1().Services(s.namespace).Delete(s.Context(), name, metav1.DeleteOptions{}))
}

func (s *site) editValidator(edit func(*admissionv1.MutatingWebhook)) {
	s.Helper()
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	s.Must(s.Client.Get(s.Context(), client.ObjectKey{Name: "kube-vip-balancer"}, configuration))
	edit(&configuration.Webhooks[0])
	s.Must(s.Client.Update(s.Context(), configuration))
}

func TestDoctorFindsEachFaultAndNoneInAHealthyCluster(t *testing.T) {
	s := ownSite(t)
	ctx := t.Context()
	s.diagnoses("KubeVipNotFound NoBalancer NoCertManager WebhookMissing")
	webhook := s.product(s.StartWebhook(ctx))
	s.product(s.StartBalancer(ctx, "--leader-elect", "--agents=false"))
	s.defineCertificates()

	// kube-vip as it is installed by default, which creates no Lease.
	s.startKubeVips(bed.KubeVIPSpec{Version: "v1.2.1", GlobalElection: true}, "n1")
	s.addPods("web", "n1", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2x, n1"})
	s.diagnoses("CertificateMissing ElectionOff KubeVipAbsent KubeVipFault UnknownNode",
		"svc_election=true", "lists n3, where no kube-vip runs", "v1.2.1 never competes again", `did you mean \"n2\"`)
	s.run("status -A", 0, "ElectionOff", "svc_enable=true svc_election=true")
	s.run("drain n1 --vips-only", 1, "cannot be moved without per-Service election", "--allow-stranded-vips")

	s.setCertificate("True", "Certificate is up to date", 500*time.Hour)
	s.annotate("web", bed.PriorityAnnotation, s.name("n3, n2, n1"))
	s.kubeVips["n1"].Stop()
	s.Must(s.nodes["n1"].DeleteKubeVIPPod(ctx))
	s.startKubeVips(bed.KubeVIPSpec{Env: pairs("vip_arpRate", "750")}, "n3", "n2", "n1")
	s.settlesOn("web", "n3")
	s.diagnoses("")
	s.run("doctor", 0, "v1.2.3 on 12/4/1 s 0.75 s n1, n2, n3", "Findings: 0")

	s.setCertificate("False", "the issuer is down", 500*time.Hour)
	s.addService(bed.ServiceSpec{Name: "podless", Priority: "n1"})
	s.addService(bed.ServiceSpec{Name: "twin", App: "podless", VIP: s.vips["podless"]})
	s.addService(bed.ServiceSpec{Name: "stranger"})
	s.Must(s.Client.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "kubevip-stranger"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: ptr.To("host-17"), RenewTime: ptr.To(metav1.NowMicro())},
	}))
	s.ownedPod("old", "ReplicaSet", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "tools/kube-vip-watcher:1" })
	s.Must(s.nodes["n1"].Update(ctx, func(node *corev1.Node) {
		node.Annotations = pairs("kubeVipBalanceEvacuate", "drain")
	}))
	s.diagnoses("CertificateNotReady NoLease SharedAddress StillEvacuating UnknownIdentity WatcherRunning",
		"the issuer is down", "host-17", "vip_nodename")

	for _, name := range []string{"twin", "podless", "stranger"} {
		s.deleteService(name)
	}
	s.Must(s.DeletePod(ctx, s.namespace, "old"))
	s.paste(s.finds("StillEvacuating"))
	s.setCertificate("True", "Certificate is up to date", 100*time.Hour)
	s.Must(webhook.Stop())
	s.diagnoses("CertificateExpiring WebhookUnreachable", "does not answer")
	s.Must(s.Clientset.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(ctx,
		"kube-vip-balancer-annotations", metav1.DeleteOptions{}))
	s.diagnoses("CertificateExpiring WebhookNotCalled")
	s.editValidator(func(webhook *admissionv1.MutatingWebhook) { webhook.ClientConfig.CABundle = nil })
	s.diagnoses("CertificateExpiring WebhookHasNoCA")

	watch := s.start("status -A --watch")
	watch.soonSays("Placed")
	s.APIServer.Kill()
	s.Must(bedtest.Equal("a false outage", strings.Contains(watch.ends(2, "lost the cluster").text(), "Unheld"), false))
}
