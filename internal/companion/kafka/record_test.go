package kafka

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

const digest = "sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae"

var web = metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u1"}

// Every later release must read these, and send nothing for an object that they still describe.
func TestFormatVersion1(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: web,
		Spec: corev1.PodSpec{
			NodeName: "n1", ServiceAccountName: "web",
			Containers:     []corev1.Container{{Name: "app", Image: "web:1"}},
			InitContainers: []corev1.Container{{Name: "setup", Image: "setup@" + digest}},
		},
		Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "192.0.2.1"}, {IP: "2001:db8::1"}}},
	}
	now := Describe(pod, &Controller{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "u2"})
	const podValue = `{"version":1,"status":"created","producer":"k8s-sync","namespace":"shop","name":"web","uid":"u1",` +
		`"sequence":1,"labels":{},` +
		`"netinterfaces":[{"name":"primary","addresses":["192.0.2.1","2001:db8::1"]}],"node":"n1","serviceAccount":"web",` +
		`"images":[{"container":"app","image":"web:1","name":"web","tag":"1"},` +
		`{"container":"setup","init":true,"image":"setup@` + digest + `","name":"setup","digest":"` + digest + `"}],` +
		`"controller":{"apiVersion":"apps/v1","kind":"Deployment","name":"web","uid":"u2"}}`

	service := &corev1.Service{ObjectMeta: web}
	holding := observe.Holding{Addresses: []string{"192.0.2.80"}, Location: assignment.Location{
		Holder: "n2", From: "n1", Kind: "Failover", Reason: "NodeNotReady",
		Since: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	}}
	const vipValue = `{"version":1,"status":"held","producer":"k8s-sync","namespace":"shop","name":"web","uid":"u1",` +
		`"sequence":1,` +
		`"addresses":["192.0.2.80"],"holder":"n2","since":"2026-01-02T03:04:05Z",` +
		`"previousHolder":"n1","move":"Failover","reason":"NodeNotReady"}`

	got := []string{string(encode(podChanges(nil, &now)[0])), string(encode(vipChanges(nil, service, holding)[0]))}
	if diff := cmp.Diff([]string{podValue, vipValue}, got); diff != "" {
		t.Error(diff)
	}
	due := podChanges(decode[PodRecord]([]byte(podValue)), &now)
	due = append(due, vipChanges(decode[vipRecord]([]byte(vipValue)), service, holding)...)
	if len(due) > 0 {
		t.Errorf("still due: %+v", due)
	}
}

func TestAnImageIsNotSplitAtARegistrysPortOrInADigest(t *testing.T) {
	for reference, want := range map[string][3]string{
		"nginx":                           {"nginx", "", ""},
		"nginx:1.27":                      {"nginx", "1.27", ""},
		"registry:5000/a/b":               {"registry:5000/a/b", "", ""},
		"registry:5000/a/b:v1":            {"registry:5000/a/b", "v1", ""},
		"a/b@" + digest:                   {"a/b", "", digest},
		"[2001:db8::1]:50/b:v1@" + digest: {"[2001:db8::1]:50/b", "v1", digest},
		"Not An:image":                    {"Not An:image", "", ""},
	} {
		if got := splitImage(reference); [3]string{got.Name, got.Tag, got.Digest} != want {
			t.Errorf("%s: got %+v, want %q", reference, got, want)
		}
	}
}

func TestAHugePodIsStillAnnounced(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: web}
	pod.Labels = map[string]string{}
	for i := range 15000 {
		pod.Labels[fmt.Sprint("label-", i)] = strings.Repeat("x", 63)
	}
	if r := Describe(pod, nil); !r.Truncated || len(encode(r)) > largestRecord || r.Status != Created {
		t.Errorf("%d bytes, truncated: %t", len(encode(r)), r.Truncated)
	}
}

func TestTextThatIsNotUTF8IsNoEndlessUpdate(t *testing.T) {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Image: "\xff"}}}
	now := Describe(&corev1.Pod{ObjectMeta: web, Spec: spec}, nil)
	if due := podChanges(decode[PodRecord](encode(now)), &now); len(due) > 0 {
		t.Errorf("still due: %+v", due)
	}
}

func ownedByReplicaSet(name string) metav1.ObjectMeta {
	meta := web
	meta.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: web.UID, Controller: ptr.To(true)},
	}
	return meta
}

func TestANewPodWaitsForNewsOfItsOwnerEvenOneThatOwnsItself(t *testing.T) {
	pods, owners := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	w := &workloads{
		changed: func(observe.Key) {},
		pods:    watch.Store[corev1.Pod]{Indexer: pods},
		owners:  map[schema.GroupKind]watch.Store[Owner]{{Group: "apps", Kind: "ReplicaSet"}: {Indexer: owners}},
	}
	key := observe.Key{Namespace: web.Namespace, Name: web.Name}
	pod := &corev1.Pod{ObjectMeta: ownedByReplicaSet(web.Name)}
	pod.CreationTimestamp = metav1.NewTime(time.Now().Add(ownerGrace - time.Millisecond))
	if err := pods.Add(pod); err != nil {
		t.Fatal(err)
	}
	if due := w.changes(key, memory{}); len(due) > 0 {
		t.Errorf("it did not wait: %+v", due)
	}
	if err := owners.Add(&Owner{ObjectMeta: ownedByReplicaSet(web.Name)}); err != nil {
		t.Fatal(err)
	}
	if due := w.changes(key, memory{}); len(due) != 1 || due[0].(PodRecord).Controller.Kind != "ReplicaSet" {
		t.Errorf("got %+v", due)
	}
}
