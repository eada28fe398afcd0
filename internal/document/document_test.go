package document

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubectl "sigs.k8s.io/yaml"
)

func readAll(text string) (documents []any, err error) {
	for value, err := range Manifests(strings.NewReader(text), MiB) {
		if err != nil {
			return nil, err
		}
		documents = append(documents, value)
	}
	return documents, nil
}

func TestAManifestReadsAsItDoesForKubectl(t *testing.T) {
	for _, text := range []string{
		"[yes, No, ON, off, y, N, true, False, oN, yEs, 'yes', \"no\", !!str on, n1]",
		"[2027-01-02, 2027-01-02T03:04:05Z, 1:30, 10s, ~, null, '', <<, !Ref a, !!binary YQ==]",
		"a: b\na: c\n1: d\ne: |\n  on\n",
		"a: &a {b: c, d: e}\nf: {<<: [{b: g}, *a], h: *a, d: i}\n&k j: &v l\n*v : *k",
		`{"a": "\ud83d\ude00\/"}`,
		`{"a": b, "c": [d,],}`,
	} {
		var want any
		if err := kubectl.Unmarshal([]byte(strings.ReplaceAll(text, `\ud83d\ude00\/`, "😀/")), &want); err != nil {
			t.Fatal(err)
		}
		got, err := readAll(text)
		if diff := cmp.Diff([]any{want}, got); err != nil || diff != "" {
			t.Errorf("%q: %v (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestEachFormOfAStreamHasItsDocuments(t *testing.T) {
	for _, text := range []string{
		"a: 1\n---\nb: 2", "a: 1\r---\rb: 2\r", "\ufeffa: 1\n---\n\ufeffb: 2", "--- {a: 1}\n...\n--- # two\nb: 2",
		`{"a": 1}{"b": 2}`, "{\"a\": 1}\r\n{\"b\": 2}\r\n", "{\"a\": 1}\n---\n{\"b\": 2}", "\"a\": 1\n---\nb: 2",
	} {
		if got, err := readAll(text); err != nil || fmt.Sprint(got) != "[map[a:1] map[b:2]]" {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestAFaultHasItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\nc: {null: d}":       `line 2: the key "null" under c is null`,
		"a: &a\n*a : b":            `line 2: the key "a" is null`,
		"name: {{ .Values.name }}": "line 1: a key under name is a list or a map",
		"a: &a [b, *a]":            `line 1: the anchor "a" contains its alias`,
		"a: &a b\n---\nc: *a":      `line 3: the anchor "a" contains its alias, or is in another document`,
		"a: b\n<<: c":              "line 2: << takes a map",
		"a: b\nc: !!int d":         "line 2: yaml: cannot decode",
		`{"a": 1} {"b": `:          "document 2: unexpected EOF",
	} {
		if _, err := readAll(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
