package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// checkAnnotationPolicy compares the API server's verdicts with the parser's. No webhook may be running.
func checkAnnotationPolicy(t *testing.T, s *site) {
	longest := make([]string, placement.MaxPriorityEntries)
	for i := range longest {
		longest[i] = fmt.Sprintf("%s-%03d", strings.Repeat("a", 58), i)
	}
	forms := append([][3]string{
		{priority, strings.Join(longest, ", ")}, {priority, strings.Join(longest, ";")}, {priority, strings.Repeat("a", 253)},
		{priority, "z=A, z=a"}, {priority, "a=" + strings.Repeat("b", 64)}, {"kubeVipBalanceIP", "any"},
		{require, "a" + strings.Repeat(" ", placement.MaxRequireBytes)},
		{spread, strings.Repeat("a", 63)}, {spread, strings.Repeat("a", 64)},
	}, refusedForms...)
	spaces := []string{"", "", "", " ", " ", "\t", "\r\n", "\u00a0", "\ufeff", "\u200b"}
	words := map[string][]string{
		priority: {"a", "a,", "A,", "b.c,", "n-1", "z=x,", "example.com/z", "=", "Z=", "*", ",", ",", "_", "-", ";", "é"},
		failback: {"30", "0", "1.5", "s", "S", "ms", "h", "5m", "10s", "manual", "Immediate", "+", "-", "d", "."},
		require: {"a", "a,", "x.io/b", "=", "=c", "!=", "==", "!", " in ", " notin ", "(", "(c,d)", "()", ">", "1", ",",
			";"},
		spread: {"a", "Z", "9", "-", "_", ".", ",", "/", "é"},
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, key := range []string{priority, failback, spread, require} {
		for range 300 {
			text := spaces[random.IntN(len(spaces))]
			for range 1 + random.IntN(3) {
				text += words[key][random.IntN(len(words[key]))] + spaces[random.IntN(len(spaces))]
			}
			forms = append(forms, [3]string{key, text})
		}
	}
	valid := 0
	for _, form := range forms {
		service := s.object(bed.ServiceSpec{Name: "trial", VIP: "198.19.3.1", Annotations: pairs(form[0], form[1])})
		makeClusterIP(service)
		_, faults := placement.ParsePolicy(service.Annotations)
		err := s.Client.Create(t.Context(), service, client.DryRunAll)
		if len(faults) == 0 {
			valid++
		}
		refused := apierrors.IsInvalid(err) && strings.Contains(err.Error(), form[0])
		if refused != (len(faults) > 0) || !refused && err != nil {
			t.Errorf("%s=%.60q: the parser finds %.1v, and the API server says %v", form[0], form[1], faults, err)
		}
	}
	if valid < len(forms)/10 {
		t.Errorf("only %d of %d forms are valid", valid, len(forms))
	}
	checkVIPPolicyPolicy(t, s)
}

// checkVIPPolicyPolicy does the same for VIPPolicies.
func checkVIPPolicyPolicy(t *testing.T, s *site) {
	for _, spec := range []string{
		`{}`, `{priority: " A, b=c, *", failback: 1m 30s, spread: Edge}`, `{priority: "a b"}`, `{priority: "a, A"}`,
		`{failback: "30"}`, `{spread: "a/b"}`, `{priority: ""}`,
		`{match: {addresses: [10.0.0.1, " 10.0.0.1/24", 10.0.0.1 - 10.0.0.9, "FD00::/64"]}}`,
		`{match: {addresses: [10.0.0]}}`, `{match: {addresses: [10.0.0.0/33]}}`,
		`{match: {addresses: ["10.0.0.1,10.0.0.2"]}}`,
		`{match: {addresses: [10.0.0.1-9]}}`, `{match: {addresses: [""]}}`,
		`{allowedNodes: {matchLabels: {x.io/a: "", b: c}, matchExpressions: [{key: a, operator: NotIn, values: [b]}]}}`,
		`{allowedNodes: {matchLabels: {a: "b c"}}}`, `{allowedNodes: {matchExpressions: [{key: a, operator: In}]}}`,
		`{match: {serviceSelector: {matchExpressions: [{key: a, operator: exists}]}}}`,
		`{match: {namespaceSelector: {matchLabels: {"a b": c}}}}`,
	} {
		policy := s.policy("trial", spec)
		_, faults := placement.ParseVIPPolicy(policy)
		s.Eventually(func() error {
			err := s.Client.Create(t.Context(), policy.DeepCopy(), client.DryRunAll)
			return bedtest.Equal(fmt.Sprintf("the refusal of %s (%v)", spec, err), bed.RefusedByPolicy(err), len(faults) > 0)
		})
	}
}

// An actor tries writes in dry runs.
type actor struct {
	*site
	as client.Client
}

func (s *site) actor(config *rest.Config) actor {
	c, err := client.New(config, client.Options{Mapper: s.Client.RESTMapper()})
	s.Must(err)
	return actor{s, c}
}

func (a actor) patch(object client.Object, patch string) func() error {
	return func() error {
		return a.as.Patch(a.Context(), object.DeepCopyObject().(client.Object),
			client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll)
	}
}

func (a actor) create(namespace, name string) func() error {
	return func() error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		return client.IgnoreAlreadyExists(a.as.Create(a.Context(), lease, client.DryRunAll))
	}
}

func (a actor) judge(t *testing.T, allowed, refused map[string]func() error) {
	for what, write := range refused {
		// A policy takes effect a moment after it is made.
		a.Eventually(func() error {
			err := write()
			return bedtest.Equal(fmt.Sprintf("the refusal of %s (%v)", what, err),
				bed.RefusedByPolicy(err) && apierrors.IsForbidden(err), true)
		})
	}
	for what, write := range allowed {
		if err := write(); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}

// leaseBy makes a Lease as the program of that name would.
func (s *site) leaseBy(program, namespace, name string, annotations ...string) *coordinationv1.Lease {
	s.Helper()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: pairs(annotations...)},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("somebody")},
	}
	s.Must(s.Client.Create(s.Context(), lease, client.FieldOwner(program)))
	s.Cleanup(func() { _ = s.Client.Delete(context.Background(), lease) })
	return lease
}

const newHolder = `{"spec": {"holderIdentity": "other"}}`

func TestTheBalancerMayWriteOnlyWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	a := s.actor(s.ProductConfig)
	web := s.addService(bed.ServiceSpec{Annotations: pairs("theirs", "1")})
	inner := s.object(bed.ServiceSpec{Name: "inner"})
	makeClusterIP(inner)
	s.Must(s.Client.Create(t.Context(), inner))
	ofWeb := s.leaseBy("kube-vip", s.namespace, "kubevip-web", "theirs", "1")
	ofAgent := s.leaseBy("kube-vip-balancer-agent", bed.AgentNamespace, s.name("n9"), record.ReportKey, "{}")
	annotation := func(key, value string) string {
		return fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, value)
	}
	owner := `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]}}`

	a.judge(t, map[string]func() error{
		"vipHost":                 a.patch(web, annotation(vipHost, `"n1"`)),
		"a wake":                  a.patch(web, annotation(record.WakeKey, `"1"`)),
		"a holder":                a.patch(ofWeb, newHolder),
		"a record":                a.patch(ofWeb, annotation(record.Key, `"{}"`)),
		"the label":               a.patch(ofWeb, `{"metadata": {"labels": {"kube-vip-balancer.io/managed": "true"}}}`),
		"a Lease of another name": a.patch(s.leaseBy("kube-vip", s.namespace, "plndr-dns"), newHolder),
		"the owner of an agent's": a.patch(ofAgent, owner),
		"its state":               a.create(bed.ProductNamespace, record.StateLease),
		"its heartbeat":           a.create(bed.AgentNamespace, record.HeartbeatLease),
	}, map[string]func() error{
		"a Service's selector":    a.patch(web, `{"spec": {"selector": {"app": "other"}}}`),
		"its external addresses":  a.patch(web, `{"spec": {"externalIPs": ["192.0.2.1"]}}`),
		"its VIP":                 a.patch(web, annotation("kube-vip.io/loadbalancerIPs", `"192.0.2.1"`)),
		"a priority":              a.patch(web, annotation(priority, `"n1"`)),
		"removing an annotation":  a.patch(web, annotation("theirs", "null")),
		"a label":                 a.patch(web, `{"metadata": {"labels": {"a": "b"}}}`),
		"a finalizer":             a.patch(web, `{"metadata": {"finalizers": ["example.com/hold"]}}`),
		"an owner":                a.patch(web, owner),
		"a Service without a VIP": a.patch(inner, annotation(vipHost, `"n1"`)),
		"a node's heartbeat": a.patch(s.leaseBy("kube-vip", corev1.NamespaceNodeLease, "kubevip-"+s.namespace),
			newHolder),
		"a controller's election": a.patch(s.leaseBy("kube-controller-manager", metav1.NamespaceSystem, s.namespace),
			newHolder),
		"a sync's election": a.patch(s.leaseBy("kube-vip-balancer", s.namespace, "consul-sync"), newHolder),
		"the cloud provider's": a.patch(s.leaseBy("kube-vip-cloud-provider", s.namespace, "kube-vip-cloud-controller"),
			newHolder),
		"labelling an election": a.patch(s.leaseBy("operator", s.namespace, "leader"),
			`{"metadata": {"labels": {"kube-vip-balancer.io/managed": "true"}}}`),
		"the control plane's VIP": a.patch(s.leaseBy("kube-vip", s.namespace, "plndr-cp-lock"), newHolder),
		"another's annotation":    a.patch(ofWeb, annotation("theirs", `"2"`)),
		"a Lease's owner":         a.patch(ofWeb, owner),
		"an agent's report":       a.patch(ofAgent, annotation(record.ReportKey, `"[]"`)),
		"an agent's renewal":      a.patch(ofAgent, newHolder),
		"making an agent's Lease": a.create(bed.AgentNamespace, s.name("n1")),
		"making any other":        a.create(bed.ProductNamespace, "other"),
	})
}

func TestTheBalancerMayWriteOnlyAPodsReadiness(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	a := s.actor(s.ProductConfig)
	s.addPods("web", "n1", "n2")
	s.setReady("web-n2", false)
	status := func(name, patch string) func() error {
		return func() error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}}
			return a.as.Status().Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType, []byte(patch)),
				client.DryRunAll)
		}
	}
	const notReady = `{"type": "Ready", "status": "False"}`
	withdrawAnd := func(metadata, fields, conditions string) func() error {
		return status("web-n1", fmt.Sprintf(`{"metadata": {%s}, "status": {%s "conditions": [%s %s]}}`,
			metadata, fields, conditions, notReady))
	}

	a.judge(t, map[string]func() error{"withdrawing it": withdrawAnd("", "", "")}, map[string]func() error{
		"making it ready":    status("web-n2", `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`),
		"dropping Ready":     status("web-n1", `{"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}}`),
		"another condition":  withdrawAnd("", "", `{"type": "ContainersReady", "status": "False"},`),
		"a readiness gate":   withdrawAnd("", "", `{"type": "example.com/gate", "status": "True"},`),
		"its address":        withdrawAnd("", `"podIP": "192.0.2.1", "podIPs": null,`, ""),
		"its phase":          withdrawAnd("", `"phase": "Failed",`, ""),
		"a field of its own": withdrawAnd("", `"message": "hello",`, ""),
		"a label":            withdrawAnd(`"labels": {"app": "other"}`, "", ""),
		"an annotation":      withdrawAnd(`"annotations": {"a": "b"}`, "", ""),
	})
}

func TestAnAgentMayWriteOnlyItsOwnLease(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	const account = "kube-vip-balancer-agent"
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: bed.AgentNamespace, Name: s.namespace},
		Spec: corev1.PodSpec{
			NodeName: s.name("n1"), ServiceAccountName: account, Containers: []corev1.Container{{Name: "a", Image: "a"}},
		},
	}
	s.Must(s.Client.Create(t.Context(), pod))
	token, err := s.Clientset.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(t.Context(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name},
		}}, metav1.CreateOptions{})
	s.Must(err)
	config := rest.CopyConfig(s.Config)
	config.BearerToken = token.Status.Token
	a := s.actor(config)

	a.judge(t, map[string]func() error{
		"making its Lease": a.create(pod.Namespace, s.name("n1")),
		"renewing it":      a.patch(s.leaseBy(account, pod.Namespace, s.name("n1")), newHolder),
	}, map[string]func() error{
		"making another node's":    a.create(pod.Namespace, s.name("n3")),
		"renewing another node's":  a.patch(s.leaseBy(account, pod.Namespace, s.name("n2")), newHolder),
		"the balancer's heartbeat": a.create(pod.Namespace, record.HeartbeatLease),
	})
}
