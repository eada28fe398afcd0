// Package files gives the real binary the costliest files, under a cap on its memory.
package files

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	capKiB  = 512 << 10
	service = "apiVersion: v1\nkind: Service\n"
	// These leave a little room under each reader's limits.
	healerBytes, healerMarks = 1_040_000, 16_000
	lintBytes, lintMarks     = 16_700_000, 260_000
)

var repeat = strings.Repeat

// numbered repeats a format with a counter.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

type outcome struct {
	status int
	says   string
}

// capped runs the product with the file's path as its last argument.
func capped(t *testing.T, want outcome, args ...string) {
	t.Helper()
	binary, err := bed.ProductBinary()
	if err != nil {
		t.Fatal(err)
	}
	script := fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, capKiB)
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, binary}, args...)...)
	// Each thread's stack counts against the cap.
	command.Env = append(os.Environ(), "GOMAXPROCS=2")
	output, _ := command.CombinedOutput()
	if status := command.ProcessState.ExitCode(); status != want.status || !strings.Contains(string(output), want.says) {
		t.Errorf("got status %d and %.300q, want %d and %q", status, output, want.status, want.says)
	}
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func aliasedString() string {
	return "a: &a " + repeat("x", 100_000) + "\ndry-run: [" + repeat("*a,", 5000) + "]\n" +
		"healthcheck: {worker: [" + repeat("{type: *a},", 3000) + "]}"
}

func aliasesOfAliases() string {
	text := "a0: &a0 [x]\n"
	for i := range 100 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text
}

func repeatedTag() string {
	return "%TAG !a! " + repeat("x", 100_000) + "\n---\n[" + repeat("!a!b c,", 10_000) + "]"
}

func TestTheHealerRefusesACostlyConfig(t *testing.T) {
	params := func(text string) string { return "healthcheck: {worker: [{type: Endpoint, params: {" + text + "}}]}" }
	checks := repeat("{type: Endpoint},", healerMarks/3)
	refuses := func(t *testing.T, path, says string) {
		t.Helper()
		capped(t, outcome{2, says}, "healer", "--kubeconfig", filepath.Join(t.TempDir(), "none"), "--config", path)
	}
	for name, test := range map[string]struct{ text, says string }{
		"a null key":           {"safety: {~: 1}", `line 1: the key "~" under safety is null`},
		"one key 5000 times":   {repeat("a: 1\n", 5000), `line 2: the key "a" is already defined`},
		"90000 keys":           {numbered("k%d: 1\n", 90_000), "over 16384 keys"},
		"an aliased string":    {aliasedString(), "line 2: aliases repeat over 1 MiB"},
		"aliases of aliases":   {aliasesOfAliases(), "aliases repeat over 1 MiB"},
		"a repeated tag":       {repeatedTag(), "%TAG"},
		"the most keys":        {numbered("k%d: 1\n", healerMarks), "and 15980 more"},
		"the most checks":      {"healthcheck: {worker: [" + checks + "a]}", "worker[5333]"},
		"the most wrong codes": {params(`ok-codes: "` + repeat(`\x2c`, healerBytes/4) + `"`), "not a whole number"},
		"the longest key":      {"? " + repeat("k", healerBytes), "unknown key"},
		"the deepest value":    {"dry-run: " + repeat("[", 9000) + repeat("]", 9000), "dry-run"},
		"the most documents":   {repeat("---\n", healerMarks/3), "the file is empty"},
	} {
		t.Run(name, func(t *testing.T) { refuses(t, write(t, test.text), test.says) })
	}
	t.Run("no end", func(t *testing.T) { refuses(t, "/dev/zero", "over 1 MiB") })
}

func TestLintReadsOrRefusesACostlyFile(t *testing.T) {
	read, tooMany := outcome{0, "Services: 0"}, outcome{2, "over 262144 keys"}
	annotated := func(name, text string) string {
		return service + "metadata:\n name: " + name + "\n annotations:\n" + text
	}
	for name, test := range map[string]struct {
		text string
		want outcome
	}{
		"a kind in capitals": {"apiVersion: v1\nkind: SERVICE\n", outcome{1, `write "kind: Service"`}},
		"CR alone":           {"a: b\r---\rapiVersion: v1\rkind: Service\r", outcome{0, "Services: 1"}},
		"an aliased string":  {aliasedString(), outcome{2, "line 2: aliases repeat over 16 MiB"}},
		"aliases of aliases": {aliasesOfAliases(), outcome{2, "aliases repeat over 16 MiB"}},
		"a repeated tag":     {repeatedTag(), outcome{2, "%TAG"}},
		"merges of merges": {
			repeat("{<<: ", 9000) + "{" + numbered("k%d,", 90_000) + repeat("}", 9001), outcome{2, "repeat over 16 MiB"},
		},
		"too deep":              {repeat("[", lintMarks), outcome{2, "depth"}},
		"millions of scalars":   {"[" + repeat("a,", lintBytes/2) + "]", tooMany},
		"millions of entries":   {repeat("-\n", lintBytes/2), tooMany},
		"millions of documents": {repeat("---\n", lintBytes/4), tooMany},
		"millions of comments":  {repeat("#\n\n", lintBytes/3), tooMany},
		"millions of objects":   {repeat("{}", lintBytes/2), tooMany},

		"one key throughout":    {"{" + repeat("a,", lintMarks) + "}", read},
		"the most keys":         {"{" + numbered("k%060d,", lintMarks) + "}", read},
		"the most maps":         {"[" + repeat("{a},", lintMarks/2) + "]", read},
		"the most anchors":      {"{" + numbered("&%029d a%029[1]d,", lintMarks) + "}", read},
		"the most documents":    {repeat("--- a\n", lintMarks/3), read},
		"the most JSON objects": {repeat(`{"a":1}`, lintMarks/2), read},
		"the most JSON strings": {"{}{}" + repeat(`""`, lintBytes/2), outcome{2, "document 3"}},
		"the most comments":     {repeat("#"+repeat("a", 60)+"\n\n", lintMarks), read},
		"the most remarks":      {repeat("- a #"+repeat("b", 120)+"\n", lintMarks/2), read},
		"the deepest lists":     {repeat("- "+repeat("[", 9000)+repeat("]", 9000)+"\n", lintMarks/9001), read},
		"the deepest maps":      {repeat("- "+repeat("{a: ", 9000)+repeat("}", 9000)+"\n", lintMarks/18001), read},
		"the most Services": {
			"apiVersion: v1\nkind: ServiceList\nitems: [" + repeat("{},", lintMarks/2) + "]", outcome{0, "Services: 130000"},
		},
		"the most findings": {
			annotated(repeat("n", 1<<20), numbered("  kubeVipBalance%d: 1\n", 12_000)), outcome{2, "over 10000 findings"},
		},
		"the longest keys": {
			repeat(annotated("a", "  ? kubeVipBalance"+repeat("k", 250_000)+"\n---\n"), 66), outcome{1, "errors: 66"},
		},
		"the longest key": {annotated("a", "  ? kubeVipBalance"+repeat("k", lintBytes)), outcome{1, "errors: 1"}},
		"the longest priority": {
			annotated("a", "  kubeVipBalancePriority: "+repeat("a ", lintBytes/2)), outcome{1, "errors: 1"},
		},
	} {
		t.Run(name, func(t *testing.T) { capped(t, test.want, "lint", write(t, test.text)) })
	}
	t.Run("no end", func(t *testing.T) { capped(t, outcome{2, "over 16 MiB"}, "lint", "/dev/zero") })
}
