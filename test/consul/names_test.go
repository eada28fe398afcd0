package consul

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

func TestANamespaceCannotJoinAnothersService(t *testing.T) {
	s := newSite(t)
	other := &site{Site: syncs.NewSite(t), consul: s.consul}
	both := []string{"--allow-namespaces=" + other.Namespace, "--resync-interval=1s"}
	s.register("vm-1", "vault-1", "vault", "192.0.2.50", nil)
	s.register("k8s-west", "pod:x", "global", "192.0.2.51",
		keys{"kube-vip-balancer-format": "1", "k8s-namespace": other.Namespace, "k8s-name": "x"})
	s.StartPod(s.Pod("web", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.1")
	sync := s.consul.Sync(both...).Run()
	s.expect("web", "192.0.2.1:8080 passing")

	other.StartPod(other.Pod("guest", keys{
		"SERVICE_8080_NAME_a": "WEB", "SERVICE_8080_NAME_b": "vault", "SERVICE_8080_NAME_c": "global",
	}), "192.0.2.2")
	other.addService("guest-service", keys{"SERVICE_80_NAME": "web"}, func(*corev1.ServiceSpec) {})
	other.warned("guest", "ConsulNameTaken", "WEB", "vault", "--shared-services")
	other.warned("guest-service", "ConsulNameTaken", "web")
	s.expect("global", "192.0.2.2:8080 passing", "192.0.2.51:1 unchecked")
	s.expect("vault", "192.0.2.50:1 unchecked")

	// Neither a restart nor a moment without pods hands the name over.
	sync.Run()
	s.settle()
	s.expect("web", "192.0.2.1:8080 passing")
	s.RemovePod("web")
	s.expect("web")
	s.Throughout(3*time.Second, func() error {
		found, err := s.consul.Instances("web")
		return errors.Join(err, bedtest.Differs(0, len(found)))
	})

	sync.Kill()
	s.consul.Sync(append(both, "--shared-services= Va*, other")...).Run()
	s.expect("vault", "192.0.2.2:8080 passing", "192.0.2.50:1 unchecked")
}

// This is the form in which format 1 was first written: no ServiceName in the check, and any namespace in a service.
func TestEarlierEntriesAreAdoptedInPlace(t *testing.T) {
	s := newSite(t)
	other := syncs.NewSite(t)
	flag := "--allow-namespaces=" + other.Namespace
	sync := s.consul.Sync(flag).Run()
	s.settle()
	sync.Kill()
	for i, namespace := range []*syncs.Site{s.Site, other} {
		address, id := fmt.Sprint("192.0.2.", i+1), "pod:"+namespace.Namespace+":web:8080_Api:ipv4"
		namespace.StartPod(namespace.Pod("web", keys{"SERVICE_8080_NAME_Api": "web"}), address)
		_, err := s.consul.Client.Raw().Write("/v1/txn", []map[string]any{
			{"Service": map[string]any{"Verb": "set", "Node": syncs.ConsulNode, "Service": map[string]any{
				"ID": id, "Service": "web", "Address": address, "Port": 8080,
				"Tags": []string{`"labels":{"visualRange":"1"}`},
				"Meta": keys{
					"kube-vip-balancer-format": "1", "k8s-namespace": namespace.Namespace, "k8s-name": "web",
					"k8s-node": "worker",
				},
			}}},
			{"Check": map[string]any{"Verb": "set", "Check": keys{
				"Node": syncs.ConsulNode, "CheckID": id, "ServiceID": id, "Name": "Kubernetes",
				"Status": "passing", "Output": "The pod is ready.",
			}}},
		}, nil, nil)
		s.Must(err)
	}
	before := s.versions("web")

	sync.Run()
	s.settle()
	s.Must(bedtest.Differs(before, s.versions("web")))
	other.StartPod(other.Pod("more", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.3")
	s.Must(s.SetPodReady(s.Context(), s.Namespace, "web", false))
	s.expect("web", "192.0.2.1:8080 critical", "192.0.2.2:8080 passing", "192.0.2.3:8080 passing")
}

func TestIDsAreComparedWithoutCase(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	service := s.addService("web", keys{"SERVICE_80_NAME_A": "upper", "SERVICE_80_NAME_a": "lower"},
		func(*corev1.ServiceSpec) {})
	at := service.Spec.ClusterIP + ":80 critical"
	s.warned("web", "ConsulKeyMalformed", "only in case")
	s.expect("upper", at)
	s.expect("lower")

	s.annotate("web", func(annotations keys) {
		clear(annotations)
		annotations["SERVICE_80_NAME_a"] = "upper"
	})
	s.settle()
	s.expect("upper", at)
}

// kube2consul leaves out a pod whose protocol tag differs from its service's, so a rollout could not change it.
func TestInstancesMayDifferInTheirProtocolTag(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	s.StartPod(s.Pod("old", keys{"SERVICE_8080_NAME": "web", "SERVICE_8080_TAGS": "protocol:REST"}), "192.0.2.1")
	s.StartPod(s.Pod("new", keys{"SERVICE_8080_NAME": "web", "SERVICE_8080_TAGS": "protocol:HTTP"}), "192.0.2.2")
	s.expect("web", "192.0.2.1:8080 passing", "192.0.2.2:8080 passing")
}
