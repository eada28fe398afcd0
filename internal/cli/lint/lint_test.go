package lint

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const stream = `# a comment
---
apiVersion: v1
kind: Service
metadata:
  name: good
  annotations:
    kubeVipBalancePriority: Node-1, node-2,  # as typed
spec: {type: LoadBalancer}
---
---
- {op: add, path: /a, value: a patch}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: not-ours, annotations: {kubeVipBalancePriority: ""}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: bad, namespace: shop,
      annotations: {kubeVipBalancePriority: "a; b", kubeVipBalanceFailBack: manual}}
    spec: {type: LoadBalancer}
---
apiVersion: v1
kind: Service
metadata: {name: listed, annotations: {kubeVipBalancePriority: [a, b]}}
`

func read(t *testing.T, text string) (services int, findings []string) {
	t.Helper()
	var result Result
	if err := result.Read("f.yaml", strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	for _, f := range result.Findings {
		key, _, _ := strings.Cut(f.Message, " ")
		findings = append(findings, fmt.Sprint(f.File, " ", f.Object, " ", f.Severity, " ", key))
	}
	return result.Services, findings
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(stream)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"f.yaml Service shop/bad error kubeVipBalanceFailBack:",
		"f.yaml Service shop/bad error kubeVipBalancePriority:",
		"f.yaml Service listed error kubeVipBalancePriority:",
		"f.yaml Service listed warning kubeVipBalancePriority",
	}
	for name, text := range map[string]string{
		"clean": stream, "CRLF": strings.ReplaceAll(stream, "\n", "\r\n"), "BOM": "\ufeff" + stream, "UTF-16": utf16,
		"CR alone":        strings.ReplaceAll(stream, "\n", "\r"),
		"no last newline": strings.TrimSpace(stream), "empty last document": stream + "---\n# nothing\n",
	} {
		services, got := read(t, text)
		if diff := cmp.Diff(want, got); diff != "" || services != 3 {
			t.Errorf("%s: %d Services, findings (-want +got):\n%s", name, services, diff)
		}
	}
}

func TestJSONStreamsAndTypedLists(t *testing.T) {
	const item = `"metadata": {"name": "web", "annotations": {"kubeVipBalancePriority": "a,,b"}}, ` +
		`"spec": {"type": "LoadBalancer"}`
	services, findings := read(t, "\ufeff"+`{"apiVersion": "v1", "kind": "Service", `+item+`} `+
		`{"apiVersion": "v1", "kind": "ServiceList", "items": [{`+item+`}, null, 3]}`)
	if services != 2 || len(findings) != 2 {
		t.Errorf("got %d Services and %q, want 2 of each", services, findings)
	}
}

func TestABrokenDocumentIsNamedAndEarlierFindingsAreKept(t *testing.T) {
	for _, broken := range []string{"a: [", "a: b: c", "a: b\n\tc: d"} {
		var result Result
		err := result.Read("f.yaml", strings.NewReader(
			"apiVersion: v1\nkind: Service\nmetadata: {annotations: {kubeVipBalanceIP: \"true\"}}\n---\n"+broken))
		if err == nil || !strings.Contains(err.Error(), "f.yaml: yaml: line ") || len(result.Findings) != 1 {
			t.Errorf("%q: got %v and %v", broken, err, result.Findings)
		}
	}
}

func TestAMisspeltTypeIsAnError(t *testing.T) {
	for _, text := range []string{
		"apiVersion: v1\nkind: SERVICE", "apiVersion: v1\nkind: service", "apiVersion: v1\nkind: 'Service '",
		"apiVersion: v1\nKind: Service", "apiVersion: V1\nkind: Service", "apiversion: v1\nkind: Service", "kind: Service",
		"apiVersion: v1\nkind: Service.", "apiVersion: v1\nkind: Serivce", "apiVersion: v1\nkind: Ｓｅｒｖｉｃｅ",
		"apiVersion: v1\nkind: Servicelist\nitems: [{}]",
	} {
		services, findings := read(t, text)
		if services != 1 || len(findings) != 1 || !strings.Contains(findings[0], "error") {
			t.Errorf("%q: got %d Services and %q, want one with an error", text, services, findings)
		}
	}
}

func TestOtherKindsAreNotTakenForAMisspeltService(t *testing.T) {
	const text = "{apiVersion: v1, kind: ServiceAccount}\n---\n{apiVersion: v1, kind: Secret}\n" +
		"---\nkind: Device\n---\nnotes"
	if services, findings := read(t, text); services != 0 || len(findings) != 0 {
		t.Errorf("got %d Services and %q", services, findings)
	}
}

func TestAManifestThatReadsAsOneStringIsRefused(t *testing.T) {
	err := new(Result).Read("f.json", strings.NewReader("// exported\n"+`{"apiVersion":"v1","kind":"Service"}`))
	if err == nil || !strings.Contains(err.Error(), "reads as one string") {
		t.Errorf("got %v", err)
	}
}
