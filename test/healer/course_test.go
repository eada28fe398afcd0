package healer

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const underRepair = "Repairing marked cordoned remediated"

func TestReadyNodeWithAFailingEndpointIsRepairedAndReleased(t *testing.T) {
	s := newSite(t, "c1", "c2", "w1")
	var status atomic.Int32
	status.Store(http.StatusOK)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	healer := s.start(quick + bed.RemediationConfig +
		fmt.Sprintf("healthcheck: {master: %s, worker: [{type: Endpoint, params: {port: %d, unhealthy-duration: 1s}}]}",
			brokenCheck, port))
	s.MetricBecomes(healer, 3, "healer_checked_nodes")
	s.Must(s.is("w1", "")())

	status.Store(http.StatusServiceUnavailable)
	s.becomes("w1", underRepair)
	mark := fmt.Sprintf("healer: endpoint :%d/healthz fails", port)
	s.Must(bedtest.Equal("the mark", s.node("w1").Annotations[markKey], mark))
	s.MetricBecomes(healer, 1, "healer_node_sick", "node", "w1", "phase", "Repairing")
	remediation := s.remediation("w1")
	s.Must(bedtest.Equal("the spec", fmt.Sprint(remediation.Object["spec"]), "map[retries:3 strategy:PowerCycle]"))
	s.Must(bedtest.Equal("the node's name", remediation.GetAnnotations()["remediation.medik8s.io/node-name"], "w1"))
	s.Must(bedtest.Equal("the template's name",
		remediation.GetAnnotations()["remediation.medik8s.io/template-name"], "reboot"))
	binary, err := bed.ProductBinary()
	s.Must(err)
	output, _ := exec.Command(binary, "status", "--by-node", "--kubeconfig="+cluster.Kubeconfig).CombinedOutput()
	if !strings.Contains(string(output), mark) {
		t.Errorf("status does not name the healer:\n%s", output)
	}

	s.Must(cluster.ConcludeRemediation(s.ctx, "w1", true, "100%s "+strings.Repeat("é", 2000)))
	s.getsEvent("w1", "Normal RepairSucceeded", "100%s é")
	status.Store(http.StatusOK)
	s.becomes("w1", "")
	s.getsEvent("w1", "Warning Evacuating", "answers 503")
	for _, reason := range []string{"Cordoned", "Draining", "Drained", "RepairRequested", "Recovered"} {
		s.getsEvent("w1", "Normal "+reason, "")
		s.MetricBecomes(healer, 1, "healer_events_total", "reason", reason)
	}
	s.Eventually(s.LacksMetric(healer, "healer_node_sick"))
}

func TestWithoutAProviderNothingIsEvictedAndNothingIsLeft(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("web", ownedBy("ReplicaSet"))
	s.start(whenBroken)
	s.sicken("w1")
	s.becomes("w1", "Isolated marked cordoned")
	s.stays(s.podsAre("web"))
	s.cure("w1")
	s.becomes("w1", "")
	s.Must(bedtest.Equal("the annotations", fmt.Sprint(s.node("w1").Annotations), "map[bystander:stays]"))

	versions := func() string { return s.node("w1").ResourceVersion + " " + s.node("w2").ResourceVersion }
	before := versions()
	s.stays(func() error { return bedtest.Equal("the versions at rest", versions(), before) })
}

func TestOthersCordonsAndMarksStay(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4", "w5", "w6", "w7", "w8")
	cordon := func(node *corev1.Node) { node.Spec.Unschedulable = true }
	s.edit("w1", cordon)
	s.sicken("w1", "w2", "w3", "w4")
	healer := s.start(whenBroken + "safety: {max-treated: 100%}")
	for _, name := range []string{"w1", "w2", "w3", "w4"} {
		s.becomes(name, "Isolated marked cordoned")
	}

	healer.Kill()
	s.edit("w2", func(node *corev1.Node) { node.Annotations[markKey] = "drain" })
	s.edit("w3", func(node *corev1.Node) { node.Spec.Unschedulable = false })
	s.edit("w3", cordon)
	s.edit("w4", func(node *corev1.Node) { node.Annotations[recordKey] = "{damaged" })
	s.cure("w1", "w2", "w3", "w4")
	s.Must(healer.Restart(s.ctx))
	s.becomes("w1", "cordoned")
	s.becomes("w2", "marked cordoned")
	s.becomes("w3", "cordoned")
	s.becomes("w4", "")
}

func TestNewLeaderNeitherRepeatsNorForgets(t *testing.T) {
	s := newSite(t, "w1", "w2")
	config := byTemplate + "rebuild-delay-after-reboot: 0s"
	first := s.start(config, "--leader-elect")
	s.MetricBecomes(first, 1, "healer_leader")
	second := s.start(config, "--leader-elect")
	s.sicken("w1")
	s.becomes("w1", underRepair)
	s.getsEvent("w1", "Normal RepairRequested", "Attempt 1 ")
	s.Must(s.LacksMetric(second, "healer_events_total")())
	uid := s.remediation("w1").GetUID()

	s.Must(first.Stop())
	s.forgetRequest("w1")
	s.MetricBecomes(second, 1, "healer_events_total", "reason", "RepairRequested")
	s.Must(bedtest.Equal("the remediation", s.remediation("w1").GetUID(), uid))

	s.Must(cluster.ConcludeRemediation(s.ctx, "w1", false, "no power"))
	s.getsEvent("w1", "Warning RepairFailed", "no power")
	s.getsEvent("w1", "Normal RepairRequested", "Attempt 2 ")
	if s.remediation("w1").GetUID() == uid {
		t.Error("the second attempt has the first one's remediation")
	}
	s.Must(cluster.ConcludeRemediation(s.ctx, "w1", false, ""))
	s.becomes("w1", "GaveUp marked cordoned remediated")
	s.getsEvent("w1", "Warning GaveUp", "")
	s.MetricBecomes(second, 1, "healer_node_sick", "phase", "GaveUp")

	s.Must(s.nodes["w1"].Remove(s.ctx))
	s.Eventually(func() error { return bedtest.Equal("the remediation of a deleted node", s.remediation("w1"), nil) })
}

// forgetRequest leaves the record as a healer does that dies just after asking the provider.
func (s *site) forgetRequest(name string) {
	s.edit(name, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, recordKey,
			strings.Replace(node.Annotations[recordKey], `"requested"`, `"lost"`, 1))
	})
}

func TestUnknownKeyStopsTheCommand(t *testing.T) {
	s := newSite(t)
	healer := s.newHealer("dryrun: true")
	s.Must(healer.Start())
	if healer.Wait(s.ctx) == nil || !strings.Contains(healer.Logs(), "dryrun: unknown key") {
		t.Error("the key was not refused by name")
	}
}

func TestFlipBetweenStatusesKeepsTheClock(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.start(strings.ReplaceAll(whenBroken, "unhealthy-duration: 0s", "unhealthy-duration: 3s"))
	flips := 0
	s.Eventually(func() error {
		flips++
		s.setBroken([]corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionUnknown}[flips%2], "w1")
		return s.is("w1", "Isolated marked cordoned")()
	})
}
