package placement

import (
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/labels"
)

// MaxRequireBytes is the longest value of RequireKey.
const MaxRequireBytes = 1024

const requireExample = `"vlan20=true, rack!=3"`

func parseRequire(text string) (labels.Selector, error) {
	if len(text) > MaxRequireBytes {
		return nil, fmt.Errorf("the rule is %d bytes long and the limit is %d: give the nodes one label, and require that",
			len(text), MaxRequireBytes)
	}
	// The selector's own parser knows only ASCII's spaces.
	clean := strings.Join(strings.FieldsFunc(text, isBlank), " ")
	clean = strings.TrimSpace(strings.TrimSuffix(clean, ","))
	switch selector, err := labels.Parse(clean); {
	case clean == "":
		return nil, fmt.Errorf("the rule is empty: write node labels, as in %s, or leave the key out", requireExample)
	case strings.ContainsAny(clean, quotationMarks):
		return nil, fmt.Errorf("%s has quotation marks inside the value: remove them", quote(text))
	// The parser would take a NUL for the end, and so allow more nodes than were written.
	case err != nil, strings.ContainsFunc(clean, unicode.IsControl):
		return nil, fmt.Errorf(`%s is not a label selector: write it as for "kubectl get nodes -l", as in %s`,
			quote(text), requireExample)
	default:
		return selector, nil
	}
}
