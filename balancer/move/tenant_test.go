package move_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
	"github.com/kube-vip-balancer/kube-vip-balancer/webhook"
)

const nodeAddress, apiAddress = "192.0.2.101", "192.0.2.250"

// A tenant makes every kind of object that we read and that it can write, in a namespace that sorts first.
type tenant struct {
	*rand.Rand
	addresses []string
}

func oneOf[T any](t tenant, choices ...T) T { return choices[t.IntN(len(choices))] }

func (t tenant) name() string { return "a-tenant/" + oneOf(t, "web", "other", "third") }

func (t tenant) node() string {
	return oneOf(t, "n1", "n2", "n3", "N3", "n9", "", "kube-vip-balancer:n1", "\x1b[2J", strings.Repeat("n", 30_000))
}

func (t tenant) service() client.Object {
	service := feed.Service(t.name(), oneOf(t, t.addresses...))
	// It may be older than the victim, and have been edited.
	service.CreationTimestamp = metav1.Unix(oneOf[int64](t, 1, 2e9), 0)
	for _, annotation := range [][]string{
		{"kubeVipBalancePriority", "n1", "*", "a b", strings.Repeat("n,", 15_000)},
		{"kubeVipBalanceSpread", "edge", strings.Repeat(" ", 30_000) + "edge"},
		{"kubeVipBalanceFailback", "immediate", "manual"},
		{"kubeVipBal" + fmt.Sprint(t.Int()), ""},
		{"kube-vip.io/loadbalancerIPs", oneOf(t, t.addresses...), "0.0.0.0", strings.Repeat("1.1.1.1,", 4_000)},
		{"kube-vip.io/leaseName", "shop/kubevip-web", "plndr-svcs-lock", "kube-node-lease/n3", "own", t.node()},
		{"kube-vip.io/serviceInterface", "eth0", "eth9", "auto", t.node()},
		{"kube-vip.io/vipHost", t.node()},
		{"kube-vip.io/egress", "true"},
		{"kube-vip.io/forcePerServiceElection", "true"},
		{"padding", strings.Repeat("x", 30_000)},
	} {
		if t.IntN(3) == 0 || annotation[0] == "kubeVipBalancePriority" {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, annotation[0], oneOf(t, annotation[1:]...))
		}
	}
	service.Spec.ExternalTrafficPolicy = oneOf[corev1.ServiceExternalTrafficPolicy](t, "Local", "Cluster")
	return service
}

func (t tenant) pod() client.Object {
	pod := feed.KubeVip(oneOf(t, "n1", "n2", "n3"), oneOf(t, "v0.5.0", "v1.2.1"), oneOf(t, "svc_election=false",
		"vip_leaseduration=1", "vip_retryperiod=60", "bgp_enable=true", "vip_nodename=n1", "address="+address,
		"vip_interface="+strings.Repeat("e", 30_000)), "svc_enable=true", "cp_enable=true")
	pod.Namespace, pod.Annotations = "a-tenant", map[string]string{"kubeVipBalanceIP": t.node()}
	pod.Name = oneOf(t, pod.Name, "web-n1")
	return pod
}

func (t tenant) slice() client.Object {
	slice := feed.Endpoints(t.name(), oneOf(t, "n1", "n9"), oneOf(t, "n2", "n3"))
	slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Namespace: "shop", Name: t.node()}
	return slice
}

func (t tenant) lease() client.Object {
	key, at := feed.LeaseKey(t.name()), record.MicroTime(time.Unix(t.Int64N(3e11), 0))
	forged, _ := json.Marshal(map[string]any{
		"v": oneOf(t, 1, 1, 2), "durationSeconds": oneOf(t, 1, 1<<30), "settled": map[string]any{"node": t.node()},
		"move":  map[string]any{"kind": oneOf(t, "Handover", "Forged"), "from": "n3", "to": t.node(), "stamp": at},
		"bench": map[string]any{"n2": map[string]any{"reason": "FailedPickup", "until": "2031-01-01T00:00:00Z"}},
	})
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, ResourceVersion: fmt.Sprint(t.Int()),
			Name: oneOf(t, key.Name, key.Name, "own", "plndr-svcs-lock", "n3", record.StateLease, record.HeartbeatLease),
			Annotations: map[string]string{
				record.Key: string(forged), record.ReportKey: "{}", record.StateKey: `{"v":1,"silent":{"n3":{}}}`,
			},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(t.node()), RenewTime: &at, LeaseDurationSeconds: new(oneOf[int32](t, 1, 15, 1<<30)),
		},
	}
}

func (t tenant) object() client.Object {
	return oneOf(t, t.service, t.service, t.pod, t.slice, t.lease, t.lease)()
}

// outlook is all that the balancer and the webhook would now do about shop/web.
func (w *world) outlook(gate *webhook.Gate) string {
	step, view := w.next(), w.View(feed.LeaseKey(web))
	claim := view.Lease.Object.DeepCopy()
	released := claim.DeepCopy()
	claim.Spec.HolderIdentity, released.Spec.HolderIdentity = new("n1"), new("")
	keptFor, verdict := gate.Judge(webhook.Claim{Old: released, New: claim, DryRun: true})
	step.Notices = nil // it may be told of the tenant
	return fmt.Sprint(w.describe(step), view.Group.Decision.Target, view.Addresses, view.Timings("n3"), view.Timings("n2"),
		keptFor, verdict, w.Preview(feed.Service("shop/new", "192.0.2.11", "kubeVipBalancePriority=n3, n2")))
}

// orders is what the agents are told about shop/web, once the balancer has done all that is due.
func (w *world) orders(*webhook.Gate) string {
	for range 4 {
		w.take()
	}
	spec := w.Assignment(address).Spec
	return fmt.Sprint(spec.AnnouncedBy, " ", spec.Holder, " ", spec.Addresses, spec.Interface, spec.Services)
}

func TestATenantChangesNothingForAnotherNamespace(t *testing.T) {
	events := []func(*world){
		func(w *world) { w.pass(2); w.Renew(web, w.View(feed.LeaseKey(web)).Lease.Node(w.Topology())) },
		func(w *world) { w.pods("n1", "n2") },
		func(w *world) { w.pods("n1", "n2", "n3") },
		func(w *world) { w.annotate("kubeVipBalancePriority=n2, n1", "kubeVipBalanceSpread=edge") },
		func(w *world) { w.annotate() },
		func(w *world) { w.pass(5) },
	}
	for seed := range uint64(90) {
		intruder := tenant{rand.New(rand.NewPCG(seed, 1)), []string{"192.0.2.20", nodeAddress, apiAddress}}
		agents, look := seed%3 > 0, (*world).outlook
		if seed%3 == 2 {
			// kube-vip itself puts an address that two Services have on two nodes, so only the agents can keep it on one.
			intruder.addresses, look = append(intruder.addresses, address, address), (*world).orders
		}
		alone, beside := newWorld(), newWorld()
		var gates []*webhook.Gate
		for _, w := range []*world{alone, beside} {
			w.heldBy("n3")
			if agents {
				w.byAgents()
			}
			node := feed.Node("n1")
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}}
			w.Apply(node, feed.KubeVip("n1", "v1.2.3", "vip_arp=true", "cp_enable=true", "address="+apiAddress))
			gates = append(gates, webhook.NewGate(w.Clock, w.Snapshot, func() bool { return true }))
		}
		for turn := range 25 {
			object := intruder.object()
			beside.Apply(object)
			if intruder.IntN(5) == 0 {
				beside.Remove(object)
			}
			event := oneOf(intruder, events...)
			event(alone)
			event(beside)
			if want, got := look(alone, gates[0]), look(beside, gates[1]); got != want {
				t.Fatalf("seed %d, turn %d, after %.300v:\n got %s\nwant %s", seed, turn, fmt.Sprint(object), got, want)
			}
			for _, view := range beside.Views() {
				isNotItsOwn := func(ip netip.Addr) bool { return ip.String() != "192.0.2.20" }
				if view.Key != feed.LeaseKey(web) && slices.ContainsFunc(view.Addresses, isNotItsOwn) {
					t.Fatalf("seed %d, turn %d: agents would answer for %v on the word of %s", seed, turn, view.Addresses, view.Name())
				}
			}
			alone.take()
			beside.take()
		}
	}
}

func TestWhatIsKeptOfATenantsObjectIsSmall(t *testing.T) {
	intruder := tenant{rand.New(rand.NewPCG(1, 1)), []string{address}}
	for range 1000 {
		object := intruder.object()
		if kept, err := json.Marshal(snapshot.Trim(object, "product")); err != nil || len(kept) > 20<<10 {
			t.Fatalf("%d bytes are kept of %.300v: %v", len(kept), fmt.Sprint(object), err)
		}
	}
}

func TestAHardRuleKeepsNoLeaseFromAnotherNamespace(t *testing.T) {
	w := newWorld()
	w.heldBy("n3")
	w.annotate("kubeVipBalanceRequire=no=such")
	key := feed.LeaseKey(web)
	other := feed.Service("other/web", "192.0.2.20", "kube-vip.io/leaseName="+key.String())
	other.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	w.Apply(other)
	claim := webhook.Claim{New: w.Lease(key).Object}
	gate := webhook.NewGate(w.Clock, w.Snapshot, func() bool { return true })
	if denial, _ := gate.Judge(claim); denial == "" || w.next().Action != move.WriteHolder {
		t.Fatalf("a Lease that it may not use stays on a forbidden node for a tenant: %q, %+v", denial, w.next())
	}

	w.Publish(record.State{Settings: record.Settings{LeaseNamespaces: []string{key.Namespace}}})
	if denial, _ := gate.Judge(claim); denial != "" || w.next().Action == move.WriteHolder {
		t.Errorf("the other namespace loses its Lease: %q, %+v", denial, w.next())
	}
}
