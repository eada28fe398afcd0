// Package docs holds the manual to the code, and runs its examples.
package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

const root = "../.."

var (
	repository = os.DirFS(root)

	blockPattern = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	spanPattern  = regexp.MustCompile("`([^`\n]+)`")
	tablePattern = regexp.MustCompile(`(?m)(?:^\|.*\n)+`)
)

type page struct {
	path string
	// prose is the text outside the blocks of code.
	prose  string
	blocks []block
}

type block struct{ language, text string }

type table struct {
	// before is all the prose of the page up to the table.
	before string
	header []string
	rows   [][]string
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, path)), into); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
}

func glob(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := fs.Glob(repository, pattern)
		if err != nil {
			t.Fatal(err)
		}
		paths = append(paths, found...)
	}
	if len(paths) == 0 {
		t.Fatalf("no file matches %q", patterns)
	}
	return paths
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text := read(t, path)
	p := page{path: path, prose: blockPattern.ReplaceAllString(text, "")}
	for _, match := range blockPattern.FindAllStringSubmatch(text, -1) {
		p.blocks = append(p.blocks, block{language: match[1], text: match[2]})
	}
	return p
}

func manual(t *testing.T) (pages []page) {
	t.Helper()
	for _, path := range glob(t, "*.md", "docs/*.md", "docs/*/*.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func (p page) tables() (tables []table) {
	for _, at := range tablePattern.FindAllStringIndex(p.prose, -1) {
		var rows [][]string
		for line := range strings.Lines(p.prose[at[0]:at[1]]) {
			rows = append(rows, strings.Split(strings.Trim(line, "|\n"), "|"))
		}
		if len(rows) > 2 {
			tables = append(tables, table{before: p.prose[:at[0]], header: rows[0], rows: rows[2:]})
		}
	}
	return tables
}

func (t table) isOf(subject string) bool { return strings.TrimSpace(t.header[0]) == subject }

// captures returns what a pattern's first group matches, each time that it does.
func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// spans returns what is written as `code`.
func spans(texts ...string) []string { return captures(spanPattern, strings.Join(texts, "\n")) }

// wantAll reports each wanted name that is absent. To want nothing is a failure too: a pattern has gone stale.
func wantAll(t *testing.T, wanted, present sets.Set[string], format string) {
	t.Helper()
	if wanted.Len() == 0 {
		t.Errorf("found nothing to check for %q", format)
	}
	for _, name := range sets.List(wanted.Difference(present)) {
		t.Errorf(format, name)
	}
}
