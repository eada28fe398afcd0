package healer

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// through returns the flag that sends a healer's requests through a handler, which stands before the API server's.
func (s *site) through(handle func(w http.ResponseWriter, r *http.Request, api http.Handler)) string {
	target, err := url.Parse(installed.Config.Host)
	s.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(installed.Config)
	s.Must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, proxy) }))
	s.Cleanup(server.Close)
	path := filepath.Join(s.TempDir(), "kubeconfig")
	s.Must(bed.WriteKubeconfig(path, &rest.Config{Host: server.URL}))
	return "--kubeconfig=" + path
}

// stallable is a watch that stops delivering, without breaking, once stalled is set.
type stallable struct {
	http.ResponseWriter
	stalled *atomic.Bool
}

func (s stallable) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s stallable) Write(data []byte) (int, error) {
	if s.stalled.Load() {
		return len(data), nil
	}
	return s.ResponseWriter.Write(data)
}

func TestLimitsAndLabels(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4", "w5", "w6", "w7", "w8")
	s.edit("w1", func(node *corev1.Node) { node.Labels["kube-vip-balancer.io/exclude-from-healing"] = "" })
	s.edit("w2", func(node *corev1.Node) { node.Labels["remediation.medik8s.io/exclude-from-remediation"] = "true" })
	s.sicken("w1", "w2", "w3", "w4", "w5")
	healer := s.start(byTemplate)
	s.getsEvent("w3", "Warning TooManySick", "5 of 8")
	s.Must(s.is("w3", "")())

	s.cure("w5")
	s.becomes("w3", underRepair)
	s.getsEvent("w4", "Warning TreatmentLimit", "1 of 8")
	s.MetricBecomes(healer, 1, "healer_node_held", "node", "w4", "reason", "TreatmentLimit")
	s.Must(s.is("w4", "Evacuating marked")())
	s.cure("w3")
	s.becomes("w4", underRepair)
	for _, name := range []string{"w1", "w2"} {
		s.getsEvent(name, "Normal OptedOut", "")
		s.Must(s.is(name, "")())
	}
	s.MetricBecomes(healer, 2, "healer_events_total", "reason", "OptedOut")
}

func TestControlPlaneIsNotCordonedAndKeepsItsMajority(t *testing.T) {
	s := newSite(t, "c1", "c2", "c3")
	s.addPod("web", func(pod *corev1.Pod) { ownedBy("ReplicaSet")(pod); pod.Spec.NodeName = "c1" })
	s.Must(s.nodes["c2"].SetReady(s.ctx, false))
	s.sicken("c1")
	s.start(byTemplate)
	s.getsEvent("c1", "Warning MajorityAtRisk", "1 of 3")
	s.Must(s.nodes["c2"].SetReady(s.ctx, true))
	s.becomes("c1", "Repairing marked remediated")
	s.Must(s.podsAre("web")())
}

func TestStaleCacheCannotCostTheMajority(t *testing.T) {
	s := newSite(t, "c1", "c2", "c3")
	var stalled atomic.Bool
	link := s.through(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.URL.Query().Has("watch") {
			w = stallable{w, &stalled}
		}
		api.ServeHTTP(w, r)
	})
	config := strings.Replace(byTemplate, "name: reboot", "name: late", 1)
	s.sicken("c1")
	s.start(config, link)
	s.getsEvent("c1", "Warning ProviderOff", "late")
	s.becomes("c1", "Evacuating marked")
	s.stays(s.is("c1", "Evacuating marked"))

	stalled.Store(true)
	s.Must(s.nodes["c2"].SetReady(s.ctx, false))
	template := bed.Remediation("late")
	template.SetKind("RebootTemplate")
	template.Object["spec"] = map[string]any{"template": map[string]any{}}
	s.create(template)
	s.getsEvent("c1", "Warning MajorityAtRisk", "")
	s.Must(s.is("c1", "Evacuating marked")())
}

func TestNoDrainOrRepairAfterAFailedCordon(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("web", ownedBy("ReplicaSet"))
	var allowed atomic.Bool
	s.sicken("w1")
	s.start(byTemplate, s.through(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(`"unschedulable":true`)) && !allowed.Load() {
			http.Error(w, "no cordons here", http.StatusForbidden)
			return
		}
		api.ServeHTTP(w, r)
	}))
	s.getsEvent("w1", "Warning WriteFailed", "no cordons here")
	s.stays(s.is("w1", "Evacuating marked"))
	s.Must(s.podsAre("web")())
	allowed.Store(true)
	s.Eventually(s.podsAre("web-"))
}

func TestDryRunWritesNothing(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("web", ownedBy("ReplicaSet"))
	leftover := bed.Remediation("gone")
	leftover.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "kube-vip-balancer-healer"})
	s.create(leftover)
	cloud := s.newCloud()
	for _, config := range []string{byTemplate, whenBroken + cloud.config(byTrust)} {
		s.sicken("w1")
		healer := s.start(config+"dry-run: true", "--leader-elect",
			s.through(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
				if r.Method != http.MethodGet {
					t.Errorf("a dry run sent %s %s", r.Method, r.URL)
				}
				api.ServeHTTP(w, r)
			}))
		s.Eventually(func() error {
			return bedtest.Equal("the log's word of a repair", strings.Contains(healer.Logs(), "Skipping the repair"), true)
		})
		s.cure("w1")
		s.MetricBecomes(healer, 1, "healer_events_total", "reason", "Recovered")
		s.Must(healer.Stop())
	}
	s.Must(cloud.rebootsAre("")())
	s.Must(cloud.healthIs("UNKNOWN", "map[]")())
}

func TestConcurrentEditIsNotOverwritten(t *testing.T) {
	s := newSite(t, "w1", "w2")
	var once sync.Once
	s.sicken("w1")
	s.start(byTemplate, s.through(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.Method == http.MethodPatch {
			once.Do(func() { s.edit("w1", func(node *corev1.Node) { node.Annotations[markKey] = "drain" }) })
		}
		api.ServeHTTP(w, r)
	}))
	s.getsEvent("w1", "Normal InMaintenance", "drain")
	s.Must(s.is("w1", "Evacuating marked")())
}

func TestADeletedNodeKeepsItsPlaceUntilItsReplacementJoins(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4", "w5")
	s.edit("w2", func(node *corev1.Node) { node.Annotations = map[string]string{markKey: "false"} })
	s.sicken("w1")
	healer := s.start(byTemplate)
	s.becomes("w1", underRepair)
	s.sicken("w2")
	s.getsEvent("w2", "Warning TreatmentLimit", "")
	s.Must(bedtest.Equal("a mark that meant no is replaced", s.node("w2").Annotations[markKey] != "false", true))
	healer.Kill()
	s.Must(s.nodes["w1"].Remove(s.ctx), healer.Restart(s.ctx))
	s.MetricBecomes(healer, 1, "healer_node_held", "node", "w2", "reason", "TreatmentLimit")
	s.stays(s.is("w2", "Evacuating marked"))
	s.Must(bedtest.Equal("its remediator may go on", s.remediation("w1") != nil, true))

	s.addNode("w6")
	s.becomes("w2", underRepair)
}

func TestFaultThatBeginsAtTheEndOfARoundIsSeenOnEveryNode(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3")
	var probes atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if probes.Add(1) >= 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	healer := s.start(strings.Replace(quick, "monitor-interval: 200ms", "monitor-interval: 1h", 1) +
		fmt.Sprintf("healthcheck: {worker: [{type: Endpoint, params: {protocol: http, port: %d}}]}",
			server.Listener.Addr().(*net.TCPAddr).Port))
	s.MetricBecomes(healer, 3, "healer_node_held", "reason", "TooManySick")
	for name := range s.nodes {
		_, marked := s.node(name).Annotations[markKey]
		s.Must(bedtest.Equal(name+" is marked", marked, false))
	}
}

func TestClusterAPIsAnnotationsOnANodeOptItOut(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4")
	s.edit("w1", func(node *corev1.Node) { node.Annotations["cluster.x-k8s.io/skip-remediation"] = "" })
	s.edit("w2", func(node *corev1.Node) { node.Annotations["cluster.x-k8s.io/paused"] = "" })
	s.sicken("w1", "w2")
	s.MetricBecomes(s.start(byTemplate), 2, "healer_node_held", "reason", "OptedOut")
}
