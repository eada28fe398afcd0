package healer

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const onlyMarked = "Evacuating marked"

func TestClusterAPIsWordOnAMachineIsHeeded(t *testing.T) {
	s := newSite(t, "w1", "w2")
	machine := s.addMachine("w1")
	const skip, paused = `"cluster.x-k8s.io/skip-remediation"`, `"cluster.x-k8s.io/paused"`
	s.patch(machine, `{"metadata":{"annotations":{`+skip+`:""}}}`)
	s.sicken("w1")
	s.start(byTemplate)
	s.Eventually(s.isBlockedBy("w1", "skip-remediation"))

	for _, step := range [][2]string{
		{`{"metadata":{"annotations":{` + skip + `:null,` + paused + `:""}}}`, "cluster.x-k8s.io/paused"},
		{`{"metadata":{"annotations":null},"status":{"conditions":[{"type":"Paused","status":"True"}]}}`, "is paused"},
		{`{"status":{"conditions":[{"type":"HealthCheckSucceeded","status":"True"}]}}`, "MachineHealthCheck"},
	} {
		s.patch(machine, step[0])
		s.Eventually(s.isBlockedBy("w1", step[1]))
	}
	s.Must(s.is("w1", onlyMarked)())
	s.patch(machine, `{"status":{"conditions":null}}`)
	s.becomes("w1", underRepair)
}

func TestNothingIsRepairedBesideAnotherHealer(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.edit("w1", func(node *corev1.Node) { node.Labels["pool"] = "edge" })
	s.define("remediation.medik8s.io", "v1alpha1", "NodeHealthCheck", "Cluster")
	check := s.createCustom("{apiVersion: remediation.medik8s.io/v1alpha1, kind: NodeHealthCheck, " +
		"metadata: {name: workers}, spec: {selector: {matchLabels: {pool: edge}}}}")
	magnum := daemonSet("magnum-auto-healer")
	magnum.Namespace = metav1.NamespaceSystem
	s.create(magnum)
	s.sicken("w1")
	s.start(byTemplate)
	s.Eventually(s.isBlockedBy("w1", "magnum-auto-healer"))

	s.Must(cluster.Client.Delete(s.ctx, magnum))
	s.Eventually(s.isBlockedBy("w1", "NodeHealthCheck workers"))
	s.Must(s.is("w1", onlyMarked)())

	s.patch(check, `{"spec":{"selector":{"matchLabels":{"pool":"other"}}}}`)
	s.becomes("w1", underRepair)
}

func TestDrainoIsAnotherHealer(t *testing.T) {
	s := newSite(t, "w1", "w2")
	pods := daemonSet("draino").Spec
	draino := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "draino"},
		Spec:       appsv1.DeploymentSpec{Selector: pods.Selector, Template: pods.Template},
	}
	s.create(draino)
	s.sicken("w1")
	s.start(byTemplate)
	s.Eventually(s.isBlockedBy("w1", "Deployment kube-system/draino"))
	s.Must(cluster.Client.Delete(s.ctx, draino))
	s.becomes("w1", underRepair)
}

func TestPauseAndResumeWithoutARestart(t *testing.T) {
	s := newSite(t, "w1", "w2")
	healer := s.start(byTemplate)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: bed.ProductNamespace}}
	pause := func(value string) {
		s.patch(namespace, `{"metadata":{"annotations":{"kube-vip-balancer.io/pause-healing":`+value+`}}}`)
	}
	defer pause("null")
	pause(`"upgrade night"`)
	s.sicken("w1")
	s.getsEvent("w1", "Normal Paused", "upgrade night")
	s.MetricBecomes(healer, 1, "healer_paused")
	s.stays(s.is("w1", onlyMarked))

	pause(`" False"`)
	s.becomes("w1", underRepair)
}

func TestANodeThatWasCordonedAndPoweredOffStaysOff(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.edit("w1", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	s.silence("w1")
	s.sicken("w1")
	s.start(byTemplate)
	s.getsEvent("w1", "Normal InMaintenance", "on purpose")
	s.Must(s.is("w1", onlyMarked+" cordoned")())
}

func TestARefusedTokenIsNoSickNode(t *testing.T) {
	s := newSite(t, "w1", "w2")
	var status atomic.Int32
	status.Store(http.StatusUnauthorized)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	healer := s.start(quick + "safety: {max-sick: 100%}\n" +
		fmt.Sprintf("healthcheck: {worker: [{type: Endpoint, params: {protocol: http, port: %d}}]}",
			server.Listener.Addr().(*net.TCPAddr).Port))
	s.getsEvent("w1", "Warning CheckInconclusive", "401")
	status.Store(http.StatusForbidden)
	s.stays(s.LacksMetric(healer, "healer_node_sick"))
}
