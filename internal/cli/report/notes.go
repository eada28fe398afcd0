package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Notes maps each remark to the objects that it applies to, so that a thousand Services with one fault take one line.
type Notes map[string][]string

// Lines returns a line for each remark.
func (n Notes) Lines() []string {
	var lines []string
	for _, note := range slices.Sorted(maps.Keys(n)) {
		lines = append(lines, Few(n[note])+": "+note)
	}
	return lines
}

// Few lists the first few names, and counts the rest.
func Few(names []string) string {
	const named = 5
	if len(names) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
	}
	return strings.Join(names, ", ")
}
