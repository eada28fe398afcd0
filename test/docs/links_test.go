package docs

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

const troubleshooting = "docs/troubleshooting.md"

var (
	linkPattern    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingPattern = regexp.MustCompile(`(?m)^#+ (.*)$`)
	idPattern      = regexp.MustCompile(`<a id="([^"]+)">`)
	notInAnchor    = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are named as GitHub names them.
func (p page) anchors() sets.Set[string] {
	anchors, seen := sets.New(captures(idPattern, p.prose)...), map[string]int{}
	for _, heading := range captures(headingPattern, p.prose) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		seen[anchor]++
		if seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		anchors.Insert(anchor)
	}
	return anchors
}

func TestEveryLinkResolvesAndEveryPageIsLinked(t *testing.T) {
	pages, linked := sets.New[string](), sets.New("README.md")
	for _, p := range manual(t) {
		pages.Insert(p.path)
		for _, link := range captures(linkPattern, spanPattern.ReplaceAllString(p.prose, "")) {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if file != "" {
				target = path.Join(path.Dir(p.path), file)
				linked.Insert(target)
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, link)
			} else if anchor != "" && !readPage(t, target).anchors().Has(anchor) {
				t.Errorf("%s links to %s, which has no such heading", p.path, link)
			}
		}
	}
	wantAll(t, pages, linked, "no page links to %s")
}

func TestEveryAlertAndCheckHasATroubleshootingEntry(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	readYAML(t, "manifests/chart/monitoring/alerts.yaml", &file)
	alerts := sets.New[string]()
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			alerts.Insert(rule.Alert)
			if want := troubleshooting + "#" + strings.ToLower(rule.Alert); rule.Annotations["runbook"] != want {
				t.Errorf("alert %s needs the annotation runbook: %s", rule.Alert, want)
			}
		}
	}
	wantAll(t, alerts, sets.New(spans(read(t, "docs/monitoring.md"))...), "docs/monitoring.md lacks the alert %s")

	wanted, entries := sets.New[string](), sets.New(captures(idPattern, read(t, troubleshooting))...)
	for name := range alerts.Union(doctorsChecks(t)) {
		wanted.Insert(strings.ToLower(name))
	}
	wantAll(t, wanted, entries, troubleshooting+` needs an entry with <a id="%s"></a>`)
	wantAll(t, entries, wanted, troubleshooting+" has the entry %s, which is no alert and no check")
}

func doctorsChecks(t *testing.T) sets.Set[string] {
	t.Helper()
	named := regexp.MustCompile(`e\.(?:fault\(|warn\(|warnToRemove\([\w.]+, )(?:"|string\((?:placement|snapshot)\.)(\w+)`)
	exclusions := regexp.MustCompile(`ExclusionReason = "(\w+)"`)
	// The doctor also names a check after a VIP's state, or after the reason why a Service is left alone.
	checks := sets.New("Unheld", "NoLease").Insert(captures(exclusions, read(t, "internal/snapshot/exclusion.go"))...)
	for _, file := range glob(t, "internal/cli/doctor/*.go") {
		checks.Insert(captures(named, read(t, file))...)
	}
	return checks
}
