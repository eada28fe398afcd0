package docs

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// schema is the part that the chart's schema and a CRD's have in common.
type schema struct {
	Properties map[string]schema
	Items      *schema
}

// paths returns the dotted path of each property, but not of those inside Kubernetes' own selectors and conditions.
func (s schema) paths(prefix string) sets.Set[string] {
	if s.Items != nil {
		return s.Items.paths(prefix)
	}
	paths := sets.New[string]()
	for name, property := range s.Properties {
		if name == "matchLabels" || name == "lastTransitionTime" {
			return nil
		}
		paths = paths.Union(property.paths(prefix + name + ".")).Insert(prefix + name)
	}
	return paths
}

// described returns the paths that a row describes: its own, those that hold it, and those inside it that it names.
func described(path string, row []string) sets.Set[string] {
	paths := sets.New(path)
	for i, letter := range path {
		if letter == '.' {
			paths.Insert(path[:i])
		}
	}
	for _, inner := range spans(row...) {
		paths.Insert(path + "." + inner)
	}
	return paths
}

func TestChartValuesMatchTheManual(t *testing.T) {
	var chart schema
	readYAML(t, "manifests/chart/values.schema.json", &chart)
	values := chart.paths("").Delete("global") // Helm's own

	listed, covered := sets.New[string](), sets.New[string]()
	for _, p := range manual(t) {
		for _, table := range p.tables() {
			column := slices.IndexFunc(table.header, func(cell string) bool {
				return strings.Contains(cell, "Value under") || cell == " Value " && p.path == "docs/configuration.md"
			})
			if column < 0 {
				continue
			}
			for _, row := range table.rows {
				for _, name := range spans(row[column]) {
					path := strings.Join(append(spans(table.header[column]), strings.TrimSuffix(name, ".*")), ".")
					listed.Insert(path)
					covered = covered.Union(described(path, row))
				}
			}
		}
	}
	wantAll(t, values, covered, "no table of values has the chart's %s")
	wantAll(t, listed, values, "the manual lists the value %s, which the chart lacks")
}

func TestResourcesFieldsMatchTheManual(t *testing.T) {
	pageOf := map[string]string{"VIPAssignment": "docs/vipassignment.md", "VIPPolicy": "docs/policy.md"}
	for _, file := range glob(t, "manifests/chart/definitions/*.yaml") {
		var definition struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		readYAML(t, file, &definition)
		fields := definition.Spec.Versions[0].Schema.OpenAPIV3Schema.paths("").Delete("apiVersion", "kind", "metadata")

		p, listed, covered := readPage(t, pageOf[definition.Spec.Names.Kind]), sets.New[string](), sets.New[string]()
		for _, table := range p.tables() {
			for _, row := range table.rows {
				for _, path := range spans(row[0]) {
					if strings.HasPrefix(path, "spec.") || strings.HasPrefix(path, "status.") {
						listed.Insert(path)
						covered = covered.Union(described(path, row))
					}
				}
			}
		}
		wantAll(t, fields, covered, p.path+" lacks the field %s")
		wantAll(t, listed, fields, p.path+" lists the field %s, which the CRD lacks")
	}
}

const ourMetrics = "kube_vip_balancer_"

func TestMetricsMatchTheManual(t *testing.T) {
	// A table's names have the prefix that the page last gave.
	prefixPattern, listed := regexp.MustCompile("`("+ourMetrics+"(?:\\w+_)?)`"), sets.New[string]()
	for _, p := range manual(t) {
		for _, table := range p.tables() {
			prefixes := captures(prefixPattern, table.before)
			if !table.isOf("Name") || len(prefixes) == 0 {
				continue
			}
			for _, row := range table.rows {
				for _, name := range spans(row[0]) {
					listed.Insert(prefixes[len(prefixes)-1] + name)
				}
			}
		}
	}
	declared := declaredMetrics(t)
	wantAll(t, declared, listed, "no table of metrics has %s")
	wantAll(t, listed, declared, "the manual lists the metric %s, which the source lacks")
}

// declaredMetrics reads the source, since a process serves some metrics only once something has happened.
func declaredMetrics(t *testing.T) sets.Set[string] {
	t.Helper()
	namePattern := regexp.MustCompile(`(?:Name: +|NewDesc\(|gauge\(|counter\()"([a-z_]+)"`)
	prefixPattern := regexp.MustCompile(`"(` + ourMetrics + `\w+_)"`)
	metrics := sets.New[string]()
	err := fs.WalkDir(repository, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "test"}, path):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		if source := read(t, path); strings.Contains(source, "client_golang/prometheus") {
			for _, name := range captures(namePattern, source) {
				name = strings.Join(captures(prefixPattern, source), "") + name
				if strings.HasPrefix(name, ourMetrics) {
					metrics.Insert(name)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return metrics
}
