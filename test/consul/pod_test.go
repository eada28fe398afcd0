package consul

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

const networkStatus = "k8s.v1.cni.cncf.io/network-status"

func TestAPodHasKube2consulsNameAndTags(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	s.StartPod(s.Pod("full", keys{
		"SERVICE_8080_NAME":      "shop.api",
		"SERVICE_8080_NAMESPACE": "eu",
		"SERVICE_8080_TAGS": "protocol:REST, url:http://x/?a=1&b=2,lb_policy:ip_hash," +
			"lb_server_params:weight=2,visualRange:0|1",
		"SERVICE_8080_ROUTE_LABELS": "zone:a",
		"SERVICE_8080_META_DATA":    `quote:say "hi" \ bye`,
		"SERVICE_8080_CHECK_TTL":    "30s",
		"SERVICE_8080_NAME_bare":    "bare",
	}), "192.0.2.1", "2001:db8::1")

	found := s.expect("shop-api-eu", "192.0.2.1:8080 passing", "[2001:db8::1]:8080 passing")[0].Service
	s.Must(
		bedtest.Differs("pod:"+s.Namespace+":full:8080:ipv4", found.ID),
		bedtest.Differs(keys{
			"kube-vip-balancer-format": "1", "k8s-namespace": s.Namespace, "k8s-name": "full", "k8s-node": "worker",
		}, found.Meta),
		bedtest.Differs([]string{
			`"base":{"protocol":"REST","url":"http://x/?a=1&b=2"}`,
			`"lb":{"lb_policy":"ip_hash","lb_server_params":"weight=2"}`,
			`"labels":{"visualRange":"0|1","zone":"a"}`,
			`"metadata":{"quote":"say \"hi\" \\ bye"}`,
			`"ns":{"namespace":"eu"}`,
			`"checks":{"ttl":"30s"}`,
		}, found.Tags),
	)
	s.resolves("shop-api-eu", "192.0.2.1", "2001:db8::1")
	s.warned("full", "ConsulCheckNotRun", "SERVICE_8080_CHECK_TTL")

	// It needs no protocol tag.
	bare := s.expect("bare", "192.0.2.1:8080 passing", "[2001:db8::1]:8080 passing")[0].Service
	s.Must(bedtest.Differs([]string{`"labels":{"visualRange":"1"}`}, bare.Tags))
}

func TestAPodIsServedOnlyWhileItIsReady(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	job := s.Pod("job", keys{"SERVICE_8080_NAME": "web"})
	s.StartPod(job, "192.0.2.1")
	s.StartPod(s.Pod("web", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.2")
	s.expect("web", "192.0.2.1:8080 passing", "192.0.2.2:8080 passing")

	s.Must(s.SetPodReady(s.Context(), s.Namespace, "job", false))
	s.expect("web", "192.0.2.1:8080 critical", "192.0.2.2:8080 passing")
	s.resolves("web", "192.0.2.2")
	s.Must(s.Client.Get(s.Context(), client.ObjectKeyFromObject(job), job))
	job.Status.Phase = corev1.PodSucceeded
	s.Must(s.Client.Status().Update(s.Context(), job), s.TerminatePod(s.Context(), s.Namespace, "web"))
	s.expect("web", "192.0.2.2:8080 critical")
	s.RemovePod("web")
	s.expect("web")
}

func TestNamespacesKeepNamesakesApartAndCanBeDenied(t *testing.T) {
	s := newSite(t)
	other, unlisted := syncs.NewSite(t), syncs.NewSite(t)
	for i, namespace := range []*syncs.Site{s.Site, other, unlisted} {
		namespace.StartPod(namespace.Pod("web", keys{"SERVICE_8080_NAME": "web"}), fmt.Sprint("192.0.2.", i+1))
	}
	allow := "--allow-namespaces= " + strings.ToUpper(other.Namespace) + ","
	first := s.consul.Sync(allow, "--shared-services=web").Run()
	s.settle()
	s.expect("web", "192.0.2.1:8080 passing", "192.0.2.2:8080 passing")
	s.Must(first.Stop())
	s.consul.Sync(allow, "--deny-namespaces="+other.Namespace).Run()
	s.expect("web", "192.0.2.1:8080 passing")
}

func TestExtraNetworksComeFromMultus(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	pod := s.Pod("web", keys{
		"SERVICE_8080_NAME": "web", "SERVICE_8080_TAGS": "network_plane_type:data|infra/control|absent",
	})
	pod.Annotations = keys{networkStatus: `[
		{"name": "cbr0", "ips": ["192.0.2.1"], "default": true},
		{"name": "` + s.Namespace + `/data", "interface": "net1", "ips": ["198.51.100.1"]},
		{"name": "infra/control", "ips": ["203.0.113.1"]},
		{"name": "infra/unwanted", "ips": ["203.0.113.2"]}]`}
	s.StartPod(pod, "192.0.2.1")
	found := s.expect("web", "192.0.2.1:8080 passing", "198.51.100.1:8080 passing", "203.0.113.1:8080 passing")
	s.Must(bedtest.Differs([]string{`"labels":{"network_plane_type":"data","visualRange":"1"}`}, found[1].Service.Tags))
	s.warned("web", "ConsulNoAddress", `"absent"`)
}

// checkedPod starts a pod at a loopback address, with attributes for its port.
func (s *site) checkedPod(name string, address netip.AddrPort, annotations, attributes keys) {
	s.Helper()
	env := keys{
		fmt.Sprintf("SERVICE_%d_NAME", address.Port()):           name,
		fmt.Sprintf("SERVICE_%d_CHECK_INTERVAL", address.Port()): "1s",
	}
	for attribute, value := range attributes {
		env[fmt.Sprintf("SERVICE_%d_%s", address.Port(), attribute)] = value
	}
	pod := s.Pod(name, env)
	pod.Annotations, pod.Spec.Containers[0].Ports[0].ContainerPort = annotations, int32(address.Port())
	s.StartPod(pod, address.Addr().String())
}

func (s *site) serve(handler http.HandlerFunc) (*httptest.Server, netip.AddrPort) {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server, netip.MustParseAddrPort(server.Listener.Addr().String())
}

func TestChecksDecideHealthAndSurviveARestart(t *testing.T) {
	s := newSite(t)
	sync := s.consul.Sync().Run()
	var status, requests atomic.Int32
	status.Store(http.StatusNoContent)
	server, address := s.serve(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.RequestURI != "/health?deep=1" {
			t.Errorf("asked for %s", r.RequestURI)
		}
		w.WriteHeader(int(status.Load()))
	})
	s.checkedPod("http", address, nil, keys{"CHECK_HTTP": "health?deep=1"})
	s.checkedPod("tcp", address, nil, keys{"CHECK_TCP": "True"})
	at := address.String()
	tags := s.expect("http", at+" passing")[0].Service.Tags
	s.Must(bedtest.Differs(`"checks":{"http":"http://`+at+`/health?deep=1","interval":"1s"}`, tags[1]))
	s.expect("tcp", at+" passing")

	before := s.versions("http", "tcp")
	sync.Run()
	s.settle()
	for seen := requests.Load(); requests.Load() < seen+2; {
		s.settle()
	}
	s.Must(bedtest.Differs(before, s.versions("http", "tcp")))

	status.Store(http.StatusTooManyRequests)
	s.expect("http", at+" warning")
	status.Store(http.StatusServiceUnavailable)
	s.expect("http", at+" critical")
	s.resolves("http")
	s.Must(s.SetPodReady(s.Context(), s.Namespace, "tcp", false))
	s.expect("tcp", at+" critical")
	s.Must(s.SetPodReady(s.Context(), s.Namespace, "tcp", true))
	s.expect("tcp", at+" passing")
	server.Close()
	s.expect("tcp", at+" critical")
}

func TestAPodsAuthorCannotAimTheSyncElsewhereOrRunACommand(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	bystander, other := s.serve(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a bystander was asked for %s", r.RequestURI)
	})
	_, own := s.serve(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, bystander.URL, http.StatusFound)
	})
	checked := func(service, output string) {
		s.Helper()
		s.Eventually(func() error {
			found, err := s.consul.Instances(service)
			if err != nil || len(found) == 0 {
				return fmt.Errorf("no instance of %s: %w", service, err)
			}
			return bedtest.Differs(output, found[len(found)-1].Checks[0].Output)
		})
	}

	s.checkedPod("redirect", own, nil, keys{"CHECK_HTTP": "/"})
	checked("redirect", "The HTTP check got status 302.")
	s.expect("redirect", own.String()+" critical")
	s.checkedPod("userinfo", own, nil, keys{"CHECK_HTTP": "@" + other.String()})
	checked("userinfo", "The HTTP check got status 302.")
	s.checkedPod("url", own, nil, keys{"CHECK_HTTP": bystander.URL})
	s.warned("url", "ConsulKeyMalformed", "must be a path")

	// The annotation gives the bystander's address, and the pod's own has nothing at that port.
	reserved, err := net.Listen("tcp", fmt.Sprintf("127.0.0.2:%d", other.Port()))
	if err == nil {
		s.Must(reserved.Close())
		s.checkedPod("multus", netip.MustParseAddrPort(reserved.Addr().String()),
			keys{networkStatus: `[{"name": "data", "ips": ["127.0.0.1"]}]`},
			keys{"CHECK_HTTP": "/", "TAGS": "network_plane_type:data"})
		checked("multus", "The HTTP check got no reply.")
	}

	trace := filepath.Join(t.TempDir(), "ran")
	s.checkedPod("command", own, nil, keys{"CHECK_CMD": "touch " + trace, "CHECK_SCRIPT": "touch " + trace})
	s.warned("command", "ConsulCheckNotRun", "CHECK_CMD", "CHECK_SCRIPT")
	found := s.expect("command", own.String()+" passing")[0]
	registered := fmt.Sprint(found.Service.Tags, found.Checks[0].Definition)
	if _, err := os.Stat(trace); err == nil || strings.Contains(registered, "touch") {
		t.Errorf("the command was run or passed on: %v", found.Service.Tags)
	}
}
