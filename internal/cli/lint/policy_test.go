package lint

import (
	"fmt"
	"strings"
	"testing"
)

func TestPoliciesAreCheckedAsTheAPIServerWould(t *testing.T) {
	const head = "apiVersion: kube-vip-balancer.io/v1alpha1\nkind: VIPPolicy\nmetadata: {name: edge}\n"
	for text, want := range map[string]string{
		head: "",
		head + "spec: {weight: 10, priority: 'role=edge, *', match: {addresses: [10.0.0.0/24]}}": "",

		head + "spec: {priority: a b}":    `spec.priority: entry 1: "a b" holds more than one entry`,
		head + "spec: {priority: [a, b]}": "text goes in quotes",

		head + "spec: {allowedNodes: {matchLabels: {a: true}}}":       "text goes in quotes",
		head + "spec: {allowedNodes: {vlan20: 'true'}}":               `unknown field "spec.allowedNodes.vlan20"`,
		head + "spec: {match: {addresses: [10.0.0.0/33]}}":            "spec.match.addresses[0]",
		head + `spec: {weight: "10"}`:                                 "without quotes",
		head + "spec: {match: {addresses: 10.0.0.1}}":                 "write a list",
		head + "spec: {match: {addresses: []}}":                       "spec.match.addresses: the list is empty",
		head + "spec:\n  match:\n    addresses:\n":                    "spec.match.addresses: the list is empty",
		head + "spec: {allowedNodes: {matchLabels: {a: b, c: null}}}": "value is empty",
		strings.Replace(head, "VIPPolicy", "VipPolicy", 1):            `write "kind: VIPPolicy"`,
		strings.Replace(head, "kube-vip-balancer", "kube-vip", 1):     `write "apiVersion: kube-vip-balancer.io/v1alpha1"`,
	} {
		var result Result
		err := result.Read("f.yaml", strings.NewReader(text))
		if got := fmt.Sprint(result.Findings); err != nil || result.Policies != 1 || !strings.Contains(got, want) ||
			want == "" && len(result.Findings) > 0 {
			t.Errorf("%s\ngives %s and %v, want %q", text, got, err, want)
		}
	}
}
