package check

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

func newChecker(t *testing.T, cluster rest.Config, text string) *Checker {
	t.Helper()
	c, err := config.Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	checker, err := New(c, &cluster)
	if err != nil {
		t.Fatal(err)
	}
	return checker
}

func endpointChecker(t *testing.T, cluster rest.Config, server *httptest.Server, params string) *Checker {
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	return newChecker(t, cluster, endpointConfig("worker", port, params))
}

func endpointConfig(role string, port int, params string) string {
	return fmt.Sprintf("healthcheck: {%s: [{type: Endpoint, params: {port: %d, timeout: 1m, %s}}]}", role, port, params)
}

// localNodes are old workers at 127.0.0.1.
func localNodes(count int) []corev1.Node {
	nodes := make([]corev1.Node, count)
	for i := range nodes {
		nodes[i].UID = types.UID(fmt.Sprint(i))
		nodes[i].Status.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: "node"}, {Type: corev1.NodeInternalIP, Address: "127.0.0.1"},
		}
	}
	return nodes
}

func expect(t *testing.T, checker *Checker, node corev1.Node, want ...decide.Status) {
	t.Helper()
	results := checker.Results([]corev1.Node{node}, time.Now())[0]
	if !slices.EqualFunc(results, want, func(r decide.Result, s decide.Status) bool { return r.Status == s }) {
		t.Errorf("got %+v, want the statuses %v", results, want)
	}
}

func TestConditions(t *testing.T) {
	conditions := []corev1.NodeCondition{{Type: "Ready", Status: "Unknown"}, {Type: "DiskPressure", Status: "True"}}
	node := corev1.Node{Status: corev1.NodeStatus{Conditions: conditions}}
	for params, want := range map[string][]decide.Status{
		"":                           {decide.Failing},
		"types: [Absent]":            {decide.Passing},
		"ok-values: [True, Unknown]": {decide.Passing},
		"types: [ready, diskpressure], ok-values: [True], error-values: [True]": {decide.Passing, decide.Failing},
	} {
		checker := newChecker(t, rest.Config{}, "healthcheck: {worker: [{type: NodeCondition, params: {"+params+"}}]}")
		expect(t, checker, node, want...)
	}
}

func TestBothRoleLabelsCount(t *testing.T) {
	checker := newChecker(t, rest.Config{}, "healthcheck: {master: [{type: NodeCondition}]}")
	expect(t, checker, corev1.Node{})
	for _, role := range []string{"control-plane", "master"} {
		labels := map[string]string{"node-role.kubernetes.io/" + role: ""}
		expect(t, checker, corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}, decide.Passing)
	}
}

func TestNewNodeIsNotChecked(t *testing.T) {
	checker := newChecker(t, rest.Config{}, "{}")
	aged := func(age time.Duration) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Now().Add(-age))}}
	}
	expect(t, checker, aged(5*time.Minute))
	expect(t, checker, aged(11*time.Minute), decide.Passing)
}

func TestFailureIsConfirmedByProbesInARow(t *testing.T) {
	var status, probes atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		probes.Add(1)
		w.WriteHeader(int(status.Load()))
	}))
	checker, nodes := endpointChecker(t, rest.Config{}, server, "ok-codes: [200, 204]"), localNodes(1)
	expect(t, checker, nodes[0], decide.Unknown)
	for i, step := range []struct {
		code       int32
		want       decide.Status
		confirming bool
	}{
		{500, decide.Suspect, false}, {204, decide.Passing, false},
		{500, decide.Suspect, false}, {302, decide.Suspect, true}, {500, decide.Failing, false}, {200, decide.Passing, false},
	} {
		status.Store(step.code)
		checker.Probe(t.Context(), nodes, true)
		expect(t, checker, nodes[0], step.want)
		if checker.Confirming() != step.confirming {
			t.Errorf("after probe %d Confirming is %t", i+1, !step.confirming)
		}
	}
	before := probes.Load()
	checker.Probe(t.Context(), nodes, false)
	if probes.Load() != before {
		t.Error("a healthy node was probed between rounds")
	}
}

func TestProbesRunInParallel(t *testing.T) {
	nodes := localNodes(20)
	var everyone sync.WaitGroup
	everyone.Add(len(nodes))
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		everyone.Done()
		everyone.Wait()
	}))
	checker := endpointChecker(t, rest.Config{}, server, "protocol: http")
	checker.Probe(t.Context(), nodes, true)
	for _, node := range nodes {
		expect(t, checker, node, decide.Passing)
	}
}

func TestTokenGoesOnlyToAVerifiedNode(t *testing.T) {
	strangersCA, _, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	tokenFile := filepath.Join(t.TempDir(), "token")
	weakFile := tokenFile + "-weak"
	err = errors.Join(err, os.WriteFile(tokenFile, []byte("rotated\n"), 0o600),
		os.WriteFile(weakFile, []byte("weak"), 0o600))
	if err != nil {
		t.Fatal("could not make the credentials", err)
	}
	for name, test := range map[string]struct {
		trusted bool
		params  string
		status  decide.Status
		sent    string
	}{
		"the account's token": {true, "require-token: true", decide.Passing, "Bearer rotated"},
		"the file's token":    {true, "require-token: true, token: own", decide.Passing, "Bearer own"},
		"a mounted token":     {true, "require-token: true, token-file: " + weakFile, decide.Passing, "Bearer weak"},
		"not required":        {true, "token: own", decide.Passing, ""},
		"unknown authority":   {false, "require-token: true", decide.Unknown, ""},
		"another name":        {true, "require-token: true, server-name: other.invalid", decide.Unknown, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var sent atomic.Value
			sent.Store("")
			server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				sent.Store(r.Header.Get("Authorization"))
			}))
			cluster := rest.Config{
				BearerToken: "stale", BearerTokenFile: tokenFile, TLSClientConfig: rest.TLSClientConfig{CAData: strangersCA},
			}
			if test.trusted {
				cluster.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
			}
			defer server.Close()
			port := server.Listener.Addr().(*net.TCPAddr).Port
			checker, nodes := newChecker(t, cluster, endpointConfig("master", port, test.params)), localNodes(1)
			nodes[0].Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
			checker.Probe(t.Context(), nodes, true)
			expect(t, checker, nodes[0], test.status)
			if sent.Load() != test.sent {
				t.Errorf("the node was sent %q, want %q", sent.Load(), test.sent)
			}
		})
	}
}
