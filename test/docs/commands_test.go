package docs

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	agent           = "kube-vip-balancer-agent"
	connectionFlags = "Flags for reaching the cluster"
)

var (
	commandPattern = regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)
	// helpPattern matches a flag's line in a help text: its short name, if it has one, and its long one.
	helpPattern = regexp.MustCompile(`(?m)^  (?:(-\w), | {4})(--[a-z0-9-]+)`)
	flagPattern = regexp.MustCompile(`(?:^|[\s\x60])(--?[A-Za-z][a-z0-9-]*)`)
)

// flagPages says where a command's flags are described, if not in docs/commands.md alone.
var flagPages = map[string][]string{
	"drain":       {"docs/drain.md", "docs/commands.md"},
	"cordon":      {"docs/drain.md", "docs/commands.md"},
	"uncordon":    {"docs/drain.md", "docs/commands.md"},
	"webhook":     {"docs/configuration.md"},
	"balancer":    {"docs/configuration.md"},
	agent:         {"docs/configuration.md"},
	"healer":      {"docs/healer.md", "docs/configuration.md"},
	"consul-sync": {"docs/consul.md", "docs/configuration.md"},
	"kafka-sync":  {"docs/kafka.md", "docs/configuration.md"},
}

type command struct {
	// own has the long names of the flags that are not kubectl's or Cobra's, and all has every name of every flag.
	own, all sets.Set[string]
}

func product(t *testing.T) string {
	t.Helper()
	binary, err := bed.ProductBinary()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func help(t *testing.T, program string, args ...string) string {
	t.Helper()
	run := exec.CommandContext(t.Context(), program, append(args, "--help")...)
	run.Dir = root
	output, err := run.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", run, err, output)
	}
	return string(output)
}

func parseHelp(text string) command {
	c := command{own: sets.New[string](), all: sets.New[string]()}
	for _, match := range helpPattern.FindAllStringSubmatch(text, -1) {
		c.all.Insert(match[1], match[2])
	}
	own, _, isKubectls := strings.Cut(text, connectionFlags)
	for _, match := range helpPattern.FindAllStringSubmatch(own, -1) {
		c.own.Insert(match[2])
	}
	c.own.Delete("--help", "--version")
	if isKubectls {
		c.own.Delete("--namespace", "--context")
	}
	return c
}

// commands returns them by name. The binary without a command has the name "".
func commands(t *testing.T) map[string]command {
	t.Helper()
	binary := product(t)
	overview := help(t, binary)
	byName := map[string]command{"": parseHelp(overview)}
	for _, name := range captures(commandPattern, overview) {
		byName[name] = parseHelp(help(t, binary, name))
	}
	if beside, err := exec.LookPath(filepath.Join(filepath.Dir(binary), agent)); err == nil {
		byName[agent] = parseHelp(help(t, beside))
	} else {
		byName[agent] = parseHelp(help(t, "go", "run", "./cmd/"+agent))
	}
	return byName
}

func TestFlagsMatchTheManual(t *testing.T) {
	flagsOnPage := map[string]sets.Set[string]{}
	for name, c := range commands(t) {
		if c.own.Len() == 0 {
			continue
		}
		paths, mentioned := flagPages[name], sets.New[string]()
		if paths == nil {
			paths = []string{"docs/commands.md"}
		}
		for _, path := range paths {
			mentioned.Insert(captures(flagPattern, strings.Join(spans(readPage(t, path).prose), " "))...)
			flagsOnPage[path] = c.all.Union(flagsOnPage[path])
		}
		wantAll(t, c.own, mentioned, paths[0]+" lacks the flag %s of "+name)
	}
	for path, flags := range flagsOnPage {
		listed := sets.New[string]()
		for _, table := range readPage(t, path).tables() {
			for _, row := range table.rows {
				if table.isOf("Flag") {
					listed.Insert(captures(flagPattern, row[0])...)
				}
			}
		}
		wantAll(t, listed, flags, path+" lists the flag %s, which none of its commands has")
	}
}

// commandLines returns what follows the program's name wherever a page runs it, in a block of code or in the prose.
func (p page) commandLines() []string {
	quotedOrComment := regexp.MustCompile(`"[^"\n]*"|'[^'\n]*'|(?m: #.*$)`)
	call := regexp.MustCompile(`(?m)(?:^|[|;&(]|^\$) *(?:kubectl vip|kube-vip-balancer) +([^|;&)\n]+)`)
	texts := spans(p.prose)
	for _, b := range p.blocks {
		if b.language == "sh" || b.language == "console" || b.language == "" {
			texts = append(texts, strings.ReplaceAll(b.text, "\\\n", " "))
		}
	}
	return captures(call, quotedOrComment.ReplaceAllString(strings.Join(texts, "\n"), " TEXT"))
}

func TestCommandLinesUseRealCommandsAndFlags(t *testing.T) {
	byName, checked := commands(t), 0
	for _, p := range manual(t) {
		for _, line := range p.commandLines() {
			name, _, _ := strings.Cut(line, " ")
			if strings.HasPrefix(name, "-") {
				name = ""
			}
			c, exists := byName[name]
			checked++
			if !exists {
				t.Errorf("%s: there is no command %q", p.path, name)
				continue
			}
			for _, flag := range captures(flagPattern, line) {
				if !c.all.Has(flag) {
					t.Errorf("%s: %q: there is no flag %s", p.path, line, flag)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no command line")
	}
}

// manifests returns the Services and VIPPolicies that a block shows: whole, as a Service's metadata, in a
// here-document, or as the chart's value.
func (b block) manifests() (manifests []string) {
	texts := captures(regexp.MustCompile(`(?ms)<<'?EOF'?\n(.*?)^EOF$`), b.text)
	if b.language == "yaml" {
		texts = []string{b.text}
	}
	for _, text := range texts {
		var values struct{ Policies map[string]json.RawMessage }
		switch {
		case regexp.MustCompile(`(?m)^kind: (Service|VIPPolicy)\b`).MatchString(text):
			manifests = append(manifests, text)
		case strings.HasPrefix(text, "metadata:"):
			manifests = append(manifests, "apiVersion: v1\nkind: Service\nspec: {type: LoadBalancer}\n"+text)
		case yaml.Unmarshal([]byte(text), &values) == nil:
			for name, spec := range values.Policies {
				manifests = append(manifests,
					"apiVersion: kube-vip-balancer.io/v1alpha1\nkind: VIPPolicy\nmetadata: {name: "+name+"}\nspec: "+string(spec))
			}
		}
	}
	return manifests
}

func TestExamplesPassLint(t *testing.T) {
	binary, checked := product(t), 0
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			for _, manifest := range b.manifests() {
				lint := exec.CommandContext(t.Context(), binary, "lint", "--output=json", "-")
				lint.Stdin = strings.NewReader(manifest)
				output, err := lint.CombinedOutput()
				var result struct {
					Services, Policies int
					Findings           []any
				}
				checked++
				if err != nil || json.Unmarshal(output, &result) != nil ||
					result.Services+result.Policies == 0 || len(result.Findings) > 0 {
					t.Errorf("%s: lint does not pass this example (%v):\n%s\n%s", p.path, err, manifest, output)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no example")
	}
}
