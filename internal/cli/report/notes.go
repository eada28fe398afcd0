package report

import (
	"maps"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

// Notes maps each remark to the objects that it applies to, so that a thousand Services with one fault take one line.
type Notes map[string][]string

// Lines returns a line for each remark.
func (n Notes) Lines() []string {
	var lines []string
	for _, note := range slices.Sorted(maps.Keys(n)) {
		lines = append(lines, notice.Few(n[note])+": "+note)
	}
	return lines
}
