package placement

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Limits on a priority list.
const (
	MaxPriorityEntries = 256
	MaxPriorityBytes   = 16 << 10
)

const (
	example        = `"node-1, node-2"`
	quotationMarks = "\"'“”‘’"
)

// Priority is an ordered list of nodes, best first.
type Priority []Entry

// Entry stands for one node, for all nodes with a label, or, with no field set, for all other nodes.
type Entry struct {
	Node  string
	Label string
	Value string
}

// IsWildcard reports whether the entry is "*".
func (e Entry) IsWildcard() bool { return e == Entry{} }

func (e Entry) String() string {
	switch {
	case e.IsWildcard():
		return "*"
	case e.Label != "":
		return e.Label + "=" + e.Value
	}
	return e.Node
}

// String is the clean form, which parses back to the same list.
func (p Priority) String() string {
	entries := make([]string, len(p))
	for i, entry := range p {
		entries[i] = entry.String()
	}
	return strings.Join(entries, ", ")
}

// ParsePriority returns the list, or else everything that is wrong with it.
func ParsePriority(text string) (Priority, []error) {
	fields, err := splitPriority(text)
	if err != nil {
		return nil, []error{err}
	}
	var priority Priority
	var problems []error
	positions := make(map[Entry]int, len(fields))
	for i, field := range fields {
		entry, err := parseEntry(trim(field))
		switch {
		case err != nil:
		case positions[entry] > 0:
			err = fmt.Errorf("%s repeats entry %d: remove one of them", quote(entry.String()), positions[entry])
		case entry.IsWildcard() && i < len(fields)-1:
			err = errors.New(`"*" stands for all other nodes: move it to the end`)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("entry %d: %w", i+1, err))
			continue
		}
		positions[entry] = i + 1
		priority = append(priority, entry)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return priority, nil
}

func splitPriority(text string) ([]string, error) {
	if len(text) > MaxPriorityBytes {
		return nil, fmt.Errorf("the list is %d bytes long and the limit is 16 KiB: name groups of nodes as label=value",
			len(text))
	}
	text = trim(strings.TrimSuffix(trim(text), ","))
	if text == "" {
		return nil, fmt.Errorf("the list is empty: name at least one node, as in %s, or leave the key out", example)
	}
	if strings.ContainsAny(text[:1], "[{") || strings.HasPrefix(text, "- ") {
		return nil, fmt.Errorf("%s is JSON or YAML list syntax: write plain text with commas, as in %s", quote(text), example)
	}
	fields := strings.Split(text, ",")
	if len(fields) > MaxPriorityEntries {
		return nil, fmt.Errorf("the list has %d entries and the limit is %d: name groups of nodes as label=value",
			len(fields), MaxPriorityEntries)
	}
	return fields, nil
}

func parseEntry(text string) (Entry, error) {
	name, value, isLabel := strings.Cut(text, "=")
	name, value = trim(name), trim(value)
	switch {
	case text == "":
		return Entry{}, errors.New("it is empty: remove the extra comma")
	case text == "*":
		return Entry{}, nil
	case strings.ContainsFunc(name+value, isOtherSeparator):
		return Entry{}, fmt.Errorf("%s holds more than one entry: separate entries with commas, as in %s",
			quote(text), example)
	case strings.ContainsAny(text, quotationMarks):
		return Entry{}, fmt.Errorf("%s has quotation marks inside the value: remove them", quote(text))
	case isLabel:
		if len(validation.IsQualifiedName(name))+len(validation.IsValidLabelValue(value)) > 0 {
			return Entry{}, fmt.Errorf(`%s is not a valid label=value: write it as "kubectl get nodes --show-labels" does`,
				quote(text))
		}
		return Entry{Label: name, Value: value}, nil
	}
	name = strings.ToLower(name)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Entry{}, fmt.Errorf(`%s is not a valid node name: write it as "kubectl get nodes" does, `+
			`with letters, digits, "-" and "."`, quote(text))
	}
	return Entry{Node: name}, nil
}

func isOtherSeparator(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(";|>，；、", r)
}
