package consul

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

// addStrangers registers the service "strangers" in every place where it could be mistaken for ours.
func (s *site) addStrangers() map[string][2]uint64 {
	s.Helper()
	id := "pod:" + s.Namespace + ":gone:8080:ipv4"
	s.register("k8s-another", id, "strangers", "192.0.2.101",
		keys{"kube-vip-balancer-format": "1", "k8s-namespace": s.Namespace, "k8s-name": "gone"})
	s.register(syncs.ConsulNode, id, "strangers", "192.0.2.102", nil)
	s.register(syncs.ConsulNode, "by-hand", "strangers", "192.0.2.103", nil)
	return s.versions("strangers")
}

func TestKillingConsulAndTheSyncAmidAThousandChangesLosesNothing(t *testing.T) {
	s := newSite(t)
	sync := s.consul.Sync("--resync-interval=1h").Run()
	s.settle()
	strangers := s.addStrangers()
	s.RemovePod("marker-1")

	pods := s.Churn(map[int]func(){
		200: s.consul.Kill, 350: s.consul.Run,
		500: sync.Kill, 650: func() { sync.Run() },
		// The last changes are made to a Consul that is down, and no resync comes to the rescue.
		900: s.consul.Kill,
	})
	s.consul.Run()
	var want []string
	for _, pod := range pods {
		if pod.Status.PodIP != "" {
			want = append(want, pod.Status.PodIP+":8080 passing")
		}
	}
	s.expect("churn", want...)
	s.Must(bedtest.Differs(strangers, s.versions("strangers")))
	t.Logf("%d entries remain", len(want))

	s.consul.Wipe()
	s.consul.Run()
	s.expect("churn", want...)
}

func TestARestartWritesNothingButWhatChangedMeanwhile(t *testing.T) {
	s := newSite(t)
	s.StartPods("web", 100, func(int, *corev1.Pod) {})
	s.Cleanup(s.RemovePods)
	s.StartPod(s.Pod("doomed", keys{"SERVICE_8080_NAME": "doomed"}), "192.0.2.1")
	sync := s.consul.Sync().Run()
	s.settle()
	// The marker may overtake the rest of a first sync.
	s.MetricBecomes(sync.Product, 103, "consul_entries")
	before := s.versions("web", "doomed", "marker-1")

	sync.Run()
	s.MetricBecomes(sync.Product, 103, "consul_entries")
	s.MetricBecomes(sync.Product, 0, "sync_backlog")
	s.Must(s.LacksMetric(sync.Product, "consul_writes_total")())
	s.settle()
	s.Must(bedtest.Differs(before, s.versions("web", "doomed", "marker-1")))

	sync.Kill()
	s.RemovePod("doomed")
	sync.Run()
	s.expect("doomed")
	s.settle()
	s.Must(bedtest.Differs(1, s.Metric(sync.Product, "consul_writes_total", "result", "deregistered")))
}

func TestNothingIsDeletedBeforeTheCachesHaveSynced(t *testing.T) {
	s := newSite(t)
	s.StartPod(s.Pod("web", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.1")
	first := s.consul.Sync().Run()
	s.settle()
	s.Must(first.Stop())
	before := s.versions("web", "marker-1")

	// kafka-sync's account may list all that this sync watches, except EndpointSlices.
	blind := s.consul.Sync(s.NewAPILink().Flag)
	s.RemovePod("web")
	s.Must(blind.Start())
	s.Eventually(func() error {
		if strings.Count(blind.Logs(), "endpointslices.discovery.k8s.io is forbidden") < 3 {
			return fmt.Errorf("it has not tried three times: %s", blind.Logs())
		}
		return nil
	})
	s.Must(bedtest.Differs(before, s.versions("web", "marker-1")))
	if blind.Probe(s.Context(), "/readyz") == nil {
		t.Error("it reads ready")
	}
}

func TestAResyncRepairsDrift(t *testing.T) {
	s := newSite(t)
	for i, name := range []string{"removed", "rewritten", "unchecked"} {
		s.StartPod(s.Pod(name, keys{"SERVICE_8080_NAME": "web"}), fmt.Sprint("192.0.2.", i+1))
	}
	s.consul.Sync("--resync-interval=1s").Run()
	want := []string{"192.0.2.1:8080 passing", "192.0.2.2:8080 passing", "192.0.2.3:8080 passing"}
	found := s.expect("web", want...)
	strangers := s.addStrangers()

	deregister := func(what keys) {
		what["Node"] = syncs.ConsulNode
		_, err := s.consul.Client.Raw().Write("/v1/catalog/deregister", what, nil, nil)
		s.Must(err)
	}
	deregister(keys{"ServiceID": found[0].Service.ID})
	s.register(syncs.ConsulNode, found[1].Service.ID, "web", "192.0.2.99", nil)
	deregister(keys{"CheckID": found[2].Service.ID})
	// A later release's entry is ours too.
	s.register(syncs.ConsulNode, "pod:old:old:1:ipv4", "web", "192.0.2.98",
		keys{"kube-vip-balancer-format": "2", "k8s-namespace": "old", "k8s-name": "old"})
	s.expect("web", want...)
	s.Must(bedtest.Differs(strangers, s.versions("strangers")))
}

func TestAnotherClustersNodeIsNeverTouched(t *testing.T) {
	s := newSite(t)
	_, err := s.consul.Client.Raw().Write("/v1/catalog/register", map[string]any{
		"Node": syncs.ConsulNode, "Address": "127.0.0.1",
		"NodeMeta": keys{"kube-vip-balancer-format": "1", "k8s-cluster-uid": "another"},
	}, nil, nil)
	s.Must(err)
	s.register(syncs.ConsulNode, "pod:a:b:1:ipv4", "theirs", "192.0.2.9",
		keys{"kube-vip-balancer-format": "1", "k8s-namespace": "a", "k8s-name": "b"})
	theirs := s.versions("theirs")
	s.StartPod(s.Pod("web", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.1")

	namesake := s.consul.Sync().Run()
	namesake.AwaitLog("belongs to another cluster")
	s.Must(bedtest.Differs(0, s.Metric(namesake.Product, "sync_connected")))

	s.consul.Sync("--cluster-name=").Run()
	node := s.expect("web", "192.0.2.1:8080 passing")[0].Node
	system := &corev1.Namespace{}
	s.Must(s.Client.Get(s.Context(), client.ObjectKey{Name: "kube-system"}, system))
	s.Must(
		bedtest.Differs("k8s-"+string(system.UID), node.Node),
		bedtest.Differs(keys{"kube-vip-balancer-format": "1", "k8s-cluster-uid": string(system.UID)}, node.Meta),
		bedtest.Differs(theirs, s.versions("theirs")),
	)
}

func TestOnlyTheElectedReplicaWrites(t *testing.T) {
	s := newSite(t)
	leader := s.consul.Sync("--leader-elect").Run()
	s.settle()
	standby := s.consul.Sync("--leader-elect").Run()
	s.settle()
	s.Must(bedtest.Differs(0, s.Metric(standby.Product, "sync_connected")))
	s.Must(s.LacksMetric(standby.Product, "consul_writes_total")(), leader.Stop())
	s.settle()
	s.MetricBecomes(standby.Product, 2, "consul_writes_total", "result", "registered")
	s.Must(s.LacksMetric(standby.Product, "consul_writes_total", "result", "deregistered")())

	// A leader that dies releases nothing. No dead pod may stay passing for that.
	leader.Run()
	standby.Kill()
	s.Must(s.SetPodReady(s.Context(), s.Namespace, "marker-1", false))
	s.Eventually(func() error {
		found, err := s.consul.Instances("marker-1")
		s.Must(err)
		return bedtest.Differs("critical", found[0].Checks.AggregatedStatus())
	})
}

func TestTokenAndTLSComeFromTheEnvironmentAndARefusalSparesTheRest(t *testing.T) {
	t.Parallel()
	s := &site{Site: syncs.NewSite(t)}
	chain, key := s.Certificate()
	s.consul = s.StartConsul(
		fmt.Sprintf("cert_file=%q key_file=%q", s.File(chain), s.File(key)),
		fmt.Sprintf(`primary_datacenter="dc1" acl { enabled=true default_policy="deny" tokens { master=%q } }`,
			syncs.AdminToken),
	)
	// It may write only a named service.
	var policy *api.ACLPolicy
	s.Eventually(func() (err error) {
		policy, _, err = s.consul.Client.ACL().PolicyCreate(&api.ACLPolicy{
			Name: "sync",
			Rules: `node "k8s-test" { policy = "write" } service "web" { policy = "write" } ` +
				`service "vault" { policy = "read" } service "db" { policy = "write" }`,
		}, nil)
		return err
	})
	var token struct{ SecretID string }
	request := map[string]any{"Policies": []keys{{"ID": policy.ID}}}
	_, err := s.consul.Client.Raw().Write("/v1/acl/token", request, &token, nil)
	s.Must(err)
	s.register("unreadable", "db-1", "db", "192.0.2.50", nil)
	s.StartPod(s.Pod("web", keys{
		"SERVICE_8080_NAME_a": "vault", "SERVICE_8080_NAME_b": "web", "SERVICE_8080_NAME_c": "db",
	}), "192.0.2.1")

	const wrong = "4b1d7a5e-0000-4000-8000-00000000dead"
	secure := []string{
		"CONSUL_HTTP_ADDR=https://" + s.consul.SecureAddress + "\n", "CONSUL_CACERT=" + s.File("\ufeff"+chain),
	}
	tokenFile := s.File(wrong)
	sync := s.consul.SyncWith(append(secure, "CONSUL_HTTP_TOKEN_FILE="+tokenFile), "--log-level=debug").Run()
	sync.AwaitLog("ACL not found")
	s.Must(os.WriteFile(tokenFile, []byte("\ufeff"+token.SecretID+"\r\n"), 0o600))
	s.expect("web", "192.0.2.1:8080 passing")
	s.warned("web", "ConsulRefused", "vault", "Permission denied")
	s.expect("vault")
	s.warned("web", "ConsulNameTaken", "db")
	s.Must(sync.Stop())

	s.RemovePod("web")
	second := s.consul.SyncWith(append(secure, "CONSUL_HTTP_TOKEN="+token.SecretID+"\n"), "--log-level=debug").Run()
	s.expect("web")
	if logs := sync.Logs() + second.Logs(); strings.Contains(logs, token.SecretID) || strings.Contains(logs, wrong) {
		t.Errorf("a token is in the log:\n%s", logs)
	}
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	s := newSite(t)
	s.consul.Sync("--cluster-name=my cluster").Refuses(`--cluster-name "my cluster"`)
	s.consul.Sync("--deny-namespaces=kube-*").Refuses(`--deny-namespaces: "kube-*"`)
	s.consul.Sync("--resync-interval=0").Refuses("--resync-interval")
	s.consul.Sync("--shared-services=web[").Refuses(`--shared-services: "web["`)
	s.consul.SyncWith([]string{"KUBERNETES_SERVICE_HOST=127.0.0.1"}).Refuses("CONSUL_HTTP_ADDR is not set")
	address := "CONSUL_HTTP_ADDR=" + s.consul.Address
	s.consul.SyncWith([]string{address, "CONSUL_HTTP_TOKEN_FILE=" + t.TempDir() + "/absent"}).
		Refuses("absent: no such file")
	leaky := s.consul.SyncWith([]string{"CONSUL_HTTP_ADDR=http://user:hunter2@" + s.consul.Address})
	leaky.Refuses("CONSUL_HTTP_AUTH")
	if strings.Contains(leaky.Logs(), "hunter2") {
		t.Error("the password is in the message")
	}
}
