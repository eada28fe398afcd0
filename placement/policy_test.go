package placement

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

func required(selector string) []Rule {
	policy, faults := ParsePolicy(map[string]string{RequireKey: selector})
	if len(faults) > 0 {
		panic(faults[0])
	}
	return policy.Rules
}

func policyOf(t *testing.T, name, spec string) (*VIPPolicy, []Fault) {
	t.Helper()
	object := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := yaml.Unmarshal([]byte("spec:\n  "+spec), object); err != nil {
		t.Fatal(err)
	}
	return ParseVIPPolicy(object)
}

func TestEachValueHasItsOwnSourceAndRulesAddUp(t *testing.T) {
	var policies []*VIPPolicy
	for name, spec := range map[string]string{
		"heavy": `{weight: 5, allowedNodes: {matchLabels: {vlan: "20"}}}`,
		"b":     `{priority: b, failback: manual, spread: second}`,
		"a":     `{priority: a, spread: first}`,
		"light": `{weight: -1, failback: 1s, allowedNodes: {matchExpressions: [{key: old, operator: DoesNotExist}]}}`,
	} {
		policy, _ := policyOf(t, name, spec)
		policies = append(policies, policy)
	}
	slices.SortFunc(policies, ByWeight)
	own, _ := ParsePolicy(map[string]string{SpreadKey: "mine", RequireKey: "rack!=3"})
	p := own.Under(policies)
	got := fmt.Sprintln(p.Priority, p.PriorityFrom, p.Failback, p.FailbackFrom, p.Spread, p.SpreadFrom, p.Rules)
	want := `a VIPPolicy a manual VIPPolicy b mine annotation ` +
		`["rack!=3" (annotation) "vlan=20" (VIPPolicy heavy) "!old" (VIPPolicy light)]` + "\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if alone := own.Under(nil); alone.Priority.String() != "*" || len(alone.Rules) != 1 {
		t.Errorf("a hard rule alone gives %+v", alone)
	}
}

func TestARuleReadsTheSameHoweverItIsTyped(t *testing.T) {
	for _, typed := range []string{"vlan=20,rack!=3", " rack != 3 ,\n vlan = 20,\n", "\ufeffvlan=20,\u00a0rack!=3\u200b"} {
		if got := required(typed)[0].Text; got != "rack!=3,vlan=20" {
			t.Errorf("%q reads as %q", typed, got)
		}
	}
	for _, typed := range []string{"", " , ", "a b", "a=1;b=2", `a="1"`, "a\x00,b", "a: b", strings.Repeat("a,", 600)} {
		if policy, faults := ParsePolicy(map[string]string{RequireKey: typed}); len(faults) != 1 || policy.Asks() {
			t.Errorf("%.20q gives %v and %v", typed, policy.Rules, faults)
		}
	}
}

func TestWhatAPolicyMatches(t *testing.T) {
	service := Subject{
		Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.7"), netip.MustParseAddr("fd00::7")},
		Labels:    map[string]string{"app": "web"}, NamespaceLabels: map[string]string{"team": "shop"},
	}
	for match, want := range map[string]bool{
		`{}`: true, `{namespaceSelector: {}}`: true, `{addresses: []}`: false,
		`{addresses: [10.0.0.7]}`: true, `{addresses: [" 10.0.0.1/24 "]}`: true, `{addresses: ["FD00::/64"]}`: true,
		`{addresses: [10.0.0.5 - 10.0.0.7]}`: true, `{addresses: [10.0.0.8-10.0.0.9, 10.1.0.0/16]}`: false,
		`{addresses: [10.0.0.7, nonsense]}`:                                                            false,
		`{serviceSelector: {matchExpressions: [{key: app, operator: NotIn, values: [""]}]}}`:           true,
		`{namespaceSelector: {matchLabels: {team: shop}}, serviceSelector: {matchLabels: {app: web}}}`: true,
		`{namespaceSelector: {matchLabels: {team: shop}}, serviceSelector: {matchLabels: {app: db}}}`:  false,
		`{serviceSelector: {matchExpressions: [{key: app, operator: Equals}]}}`:                        false,
	} {
		if policy, _ := policyOf(t, "p", "match: "+match); policy.Matches(service) != want {
			t.Errorf("%s: want %t", match, want)
		}
	}
}

func TestAFaultyValueLeavesTheRestOfAPolicyInForce(t *testing.T) {
	policy, faults := policyOf(t, "p", `{priority: "a b", failback: "30", allowedNodes: {matchLabels: {a: b}}}`)
	_, annotated := ParsePolicy(map[string]string{PriorityKey: "a b"})
	if len(faults) != 2 || faults[0] != (Fault{"spec.priority", annotated[0].Message}) || len(policy.Rules) != 1 ||
		!policy.Matches(Subject{}) {
		t.Errorf("got %+v and %v", policy, faults)
	}
}

func TestAStoredRuleThatLacksAValueAllowsNoMoreNodesThanItDid(t *testing.T) {
	for rule, want := range map[string]string{
		`{matchLabels: {vlan: "", rack: "3"}}`:                          "rack=3,vlan=, faults: 1",
		`{matchExpressions: [{key: vlan, operator: In, values: [""]}]}`: "vlan in (), faults: 1",
		`{matchLabels: {node-role.kubernetes.io/edge: ""}}`:             "node-role.kubernetes.io/edge=, faults: 0",
	} {
		policy, faults := policyOf(t, "p", "allowedNodes: "+rule)
		if got := fmt.Sprint(policy.Rules[0].Text, ", faults: ", len(faults)); got != want {
			t.Errorf("%s: got %s, want %s", rule, got, want)
		}
	}
}

func TestRulesComeBeforeHealthThenAMoveThenThePriority(t *testing.T) {
	nodes := readyNodes("a", "b", "c", "d")
	nodes[0].Labels, nodes[2].Cordoned = map[string]string{"old": ""}, true
	vip := VIP{Priority: mustParse("a, b"), Rules: required("!old")}
	for movedTo, want := range map[string]string{"": "b", "a": "b", "c": "c", "d": "d", "gone": "b"} {
		vip.MovedTo = movedTo
		if d := Decide(NewNodes(nodes), vip, Options{}); d.Target != want || d.Of("a").Reason != NotAllowed {
			t.Errorf("moved to %q it goes to %q, want %q; a is %s", movedTo, d.Target, want, d.Of("a").Reason)
		}
	}
	vip.MovedTo, nodes[3].Evacuating = "d", true
	if d := Decide(NewNodes(nodes), vip, Options{}); d.Target != "b" {
		t.Errorf("a move holds the VIP on an evacuating node: %s", d.Target)
	}
	if d := Decide(NewNodes(nodes[:1]), vip, Options{}); !d.IsBarred() {
		t.Error("a VIP whose only able node is forbidden is not barred")
	}
	nodes[0].Ready = false
	if d := Decide(NewNodes(nodes[:1]), vip, Options{}); d.IsBarred() {
		t.Error("a rule is blamed for a VIP that no node could take")
	}
}

func TestAHintIsNearAndAppliesThere(t *testing.T) {
	for key, want := range map[string]string{
		"kubeVipBalanceExclude": "takes only", "kubeVipBalanceEvacuat": "takes only",
		"kube-vip.io/kube-vip-balancer-required": "spell it " + RequireKey, "kubeVipBalancePrioirty": "spell it " +
			PriorityKey,
	} {
		if _, faults := ParsePolicy(map[string]string{key: "a"}); !strings.Contains(faults[0].Message, want) {
			t.Errorf("%s: %v", key, faults)
		}
	}
	got := NewNodes(readyNodes("n1", "vkube-40")).WhyUnmatched(mustParse("vkube-4, worker-7"))
	want := []string{`there is no node "vkube-4": did you mean "vkube-40"?`, `there is no node "worker-7"`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
