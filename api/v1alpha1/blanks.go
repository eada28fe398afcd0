package v1alpha1

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A template whose variable is not set renders an empty list, an empty string or null. In a VIPPolicy that would match
// every Service, lift a hard rule, or leave it no node. This file finds such blanks in the JSON, since the Go types
// cannot tell them from omitted fields. The rules in vippolicy.go have the API server refuse the same.
//
// "{}" is a blank too: "kubectl apply" and every merge patch remove a null, and leave the map around it empty.

// roleLabelPrefix begins the node labels whose value is empty by convention.
const roleLabelPrefix = "node-role.kubernetes.io/"

// lacksValue reports whether a node label's value is empty, and that is not usual for its key.
func lacksValue(key, value string) bool {
	return value == "" && !strings.HasPrefix(key, roleLabelPrefix)
}

const (
	emptyMatch     = "it is empty: write addresses or a selector, or leave it out to match every Service"
	emptyAddresses = "the list is empty: write addresses, or leave it out to match every address"
	emptySelector  = "the selector is empty: write labels, or leave it out to select all"
	emptyValue     = "a label's value is empty: write one, or use matchExpressions with the operator Exists or " +
		"DoesNotExist"
)

// KeepsItsMeaning reports whether the fault is a blank in a selector. A stored one is read as it is throughout
// Kubernetes, since its author may have meant it.
func (f FieldFault) KeepsItsMeaning() bool {
	return f.Message == emptyMatch || f.Message == emptySelector || f.Message == emptyValue
}

const allowedNodesPath = "spec.allowedNodes"

func findBlanks(policy map[string]any) (faults []FieldFault) {
	spec := asMap(policy["spec"])
	match := asMap(spec["match"])
	if _, written := spec["match"]; written && len(match) == 0 {
		faults = append(faults, FieldFault{"spec.match", emptyMatch})
	}
	if addresses, written := match["addresses"]; written && len(asList(addresses)) == 0 {
		faults = append(faults, FieldFault{"spec.match.addresses", emptyAddresses})
	}
	for _, name := range []string{"namespaceSelector", "serviceSelector"} {
		if selector, written := match[name]; written {
			faults = append(faults, findSelectorBlanks("spec.match."+name, asMap(selector))...)
		}
	}
	if selector, written := spec["allowedNodes"]; written {
		faults = append(faults, findSelectorBlanks(allowedNodesPath, asMap(selector))...)
	}
	return faults
}

func findSelectorBlanks(path string, selector map[string]any) (faults []FieldFault) {
	labels, expressions := asMap(selector["matchLabels"]), asList(selector["matchExpressions"])
	if len(labels)+len(expressions) == 0 {
		return []FieldFault{{path, emptySelector}}
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		// In a match an empty string only narrows, whereas a null is dropped together with its key.
		value, isText := labels[key].(string)
		if !isText || path == allowedNodesPath && lacksValue(key, value) {
			faults = append(faults, FieldFault{fmt.Sprintf("%s.matchLabels[%.80q]", path, key), emptyValue})
		}
	}
	for i, expression := range expressions {
		key, values := asText(asMap(expression)["key"]), asList(asMap(expression)["values"])
		if len(values) == 1 && lacksValue(key, asText(values[0])) {
			faults = append(faults, FieldFault{fmt.Sprintf("%s.matchExpressions[%d]", path, i), emptyValue})
		}
	}
	return faults
}

func asMap(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func asList(value any) []any {
	items, _ := value.([]any)
	return items
}

func asText(value any) string {
	text, _ := value.(string)
	return text
}
