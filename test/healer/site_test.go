package healer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const (
	markKey   = "kubeVipBalanceEvacuate"
	recordKey = "kube-vip-balancer.io/healer"
	// aWhile is many passes of a healer with the quick settings.
	aWhile = time.Second

	quick = "monitor-interval: 200ms\nrecheck-interval: 50ms\ncheck-delay-after-add: 0s\nhealthy-duration: 200ms\n"
	// A node is sick while it has the condition Broken, and due as soon as it is.
	brokenCheck = "[{type: NodeCondition, params: {types: [Broken], " +
		"error-values: [True, Unknown], unhealthy-duration: 0s}}]"
	whenBroken = quick + "healthcheck: {master: " + brokenCheck + ", worker: " + brokenCheck + "}\n"
	byTemplate = whenBroken + bed.RemediationConfig
)

// site is one test's nodes and healers.
type site struct {
	bedtest.T
	ctx   context.Context
	nodes map[string]*bed.Node
}

// newSite adds nodes. Those whose names start with "c" are of the control plane.
func newSite(t testing.TB, names ...string) *site {
	s := &site{T: bedtest.T{TB: t}, ctx: context.Background(), nodes: map[string]*bed.Node{}}
	t.Cleanup(func() {
		for _, node := range s.nodes {
			s.Must(node.Remove(s.ctx))
		}
		s.Must(cluster.Client.DeleteAllOf(s.ctx, &coordinationv1.Lease{}, client.InNamespace(bed.ProductNamespace)))
		for _, kind := range []client.Object{&corev1.Pod{}, &eventsv1.Event{}, bed.Remediation("")} {
			s.Must(cluster.Client.DeleteAllOf(s.ctx, kind, client.InNamespace("default"), client.GracePeriodSeconds(0)))
		}
	})
	for _, name := range names {
		s.addNode(name)
	}
	return s
}

func (s *site) addNode(name string) {
	spec := bed.NodeSpec{Name: name, Annotations: map[string]string{"bystander": "stays"}}
	if strings.HasPrefix(name, "c") {
		spec.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	}
	node, err := cluster.AddNode(s.ctx, spec)
	s.Must(err)
	s.nodes[name] = node
}

func (s *site) newHealer(config string, flags ...string) *bed.Product {
	healer, err := installed.New(nil, append(flags, "--config="+s.File(config))...)
	s.Must(err)
	s.Cleanup(func() {
		healer.Kill()
		if s.Failed() {
			s.Log(healer.Logs())
		}
	})
	return healer
}

func (s *site) start(config string, flags ...string) *bed.Product {
	s.Helper()
	healer := s.newHealer(config, flags...)
	s.Must(healer.Restart(s.ctx))
	return healer
}

// create makes an object that goes when the test ends.
func (s *site) create(object client.Object) {
	s.Helper()
	s.Must(cluster.Client.Create(s.ctx, object))
	s.Cleanup(func() { s.Must(client.IgnoreNotFound(cluster.Client.Delete(s.ctx, object))) })
}

func (s *site) setBroken(status corev1.ConditionStatus, names ...string) {
	report := func(node *corev1.Node) {
		node.Status.Conditions = append(node.Status.Conditions[:1],
			corev1.NodeCondition{Type: "Broken", Status: status, LastTransitionTime: metav1.Now()})
	}
	for _, name := range names {
		s.Eventually(func() error { return s.nodes[name].UpdateStatus(s.ctx, report) })
	}
}

func (s *site) sicken(names ...string) { s.setBroken(corev1.ConditionTrue, names...) }
func (s *site) cure(names ...string)   { s.setBroken(corev1.ConditionFalse, names...) }

func (s *site) edit(name string, edit func(*corev1.Node)) {
	s.Helper()
	s.Eventually(func() error { return s.nodes[name].Update(s.ctx, edit) })
}

func (s *site) node(name string) *corev1.Node {
	node, err := cluster.Clientset.CoreV1().Nodes().Get(s.ctx, name, metav1.GetOptions{})
	s.Must(err)
	return node
}

// remediation returns nil if the node has none.
func (s *site) remediation(node string) *unstructured.Unstructured {
	remediation := bed.Remediation(node)
	err := cluster.Client.Get(s.ctx, client.ObjectKeyFromObject(remediation), remediation)
	s.Must(client.IgnoreNotFound(err))
	if err != nil {
		return nil
	}
	return remediation
}

// is compares a summary such as "Repairing marked cordoned remediated".
func (s *site) is(name, want string) func() error {
	return func() error {
		node := s.node(name)
		var record struct{ Phase string }
		_ = json.Unmarshal([]byte(node.Annotations[recordKey]), &record)
		got := record.Phase
		if _, marked := node.Annotations[markKey]; marked {
			got += " marked"
		}
		if node.Spec.Unschedulable {
			got += " cordoned"
		}
		if s.remediation(name) != nil {
			got += " remediated"
		}
		got = strings.TrimSpace(got)
		if got != want {
			return fmt.Errorf("%s is %q, want %q", name, got, want)
		}
		return nil
	}
}

func (s *site) stays(check func() error) {
	s.Helper()
	s.Throughout(aWhile, check)
}

func (s *site) becomes(name, want string) {
	s.Helper()
	s.Eventually(s.is(name, want))
}

// events returns "Type Reason: note" for each Event of a Node.
func (s *site) events(name string) (lines []string) {
	uid := s.node(name).UID
	list, err := cluster.Clientset.EventsV1().Events("default").List(s.ctx, metav1.ListOptions{})
	s.Must(err)
	for _, event := range list.Items {
		if event.Regarding.UID == uid {
			lines = append(lines, fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Note))
		}
	}
	return lines
}

func (s *site) getsEvent(name, start, words string) {
	s.Helper()
	s.Eventually(func() error {
		events := s.events(name)
		matches := func(line string) bool { return strings.HasPrefix(line, start+":") && strings.Contains(line, words) }
		if !slices.ContainsFunc(events, matches) {
			return fmt.Errorf("%s has no Event %q with %q among %q", name, start, words, events)
		}
		return nil
	})
}

// isBlockedBy looks at the record, since an Event of an earlier healer may have the same words.
func (s *site) isBlockedBy(name, words string) func() error {
	return func() error {
		var record struct{ Blocked string }
		_ = json.Unmarshal([]byte(s.node(name).Annotations[recordKey]), &record)
		if !strings.Contains(record.Blocked, words) {
			return fmt.Errorf("%s is blocked by %q, want %q", name, record.Blocked, words)
		}
		return nil
	}
}

// silence has a node's kubelet stop answering.
func (s *site) silence(name string) {
	s.Eventually(func() error {
		return s.nodes[name].UpdateStatus(s.ctx, func(node *corev1.Node) {
			node.Status.Conditions[0].Status = corev1.ConditionUnknown
		})
	})
}

func (s *site) parse(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal([]byte(text), &object.Object))
	return object
}

// define adds another project's kind for good.
func (s *site) define(group, version, kind, scope string) {
	plural := strings.ToLower(kind) + "s"
	s.Must(client.IgnoreAlreadyExists(cluster.Client.Create(s.ctx, s.parse(fmt.Sprintf(`{
		apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: %[4]s.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}},
		spec: {group: %[1]s, scope: %[5]s, names: {kind: %[3]s, plural: %[4]s},
			versions: [{name: %[2]s, served: true, storage: true,
				schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		group, version, kind, plural, scope)))))
}

// createCustom is create for an object whose kind has just been defined.
func (s *site) createCustom(text string) *unstructured.Unstructured {
	object := s.parse(text)
	s.Eventually(func() error { return cluster.Client.Create(s.ctx, object) })
	s.Cleanup(func() { s.Must(client.IgnoreNotFound(cluster.Client.Delete(s.ctx, object))) })
	return object
}

func (s *site) patch(object client.Object, patch string) {
	s.Must(cluster.Client.Patch(s.ctx, object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// addMachine gives a node a Machine of Cluster API.
func (s *site) addMachine(node string) *unstructured.Unstructured {
	s.define("cluster.x-k8s.io", "v1beta2", "Machine", "Namespaced")
	s.claimMachine(node, "of-"+node)
	return s.createCustom("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, " +
		"metadata: {namespace: default, name: of-" + node + "}, status: {nodeRef: {name: " + node + "}}}")
}

func (s *site) claimMachine(node, machine string) {
	s.edit(node, func(node *corev1.Node) {
		node.Annotations["cluster.x-k8s.io/cluster-namespace"] = "default"
		node.Annotations["cluster.x-k8s.io/machine"] = machine
	})
}
