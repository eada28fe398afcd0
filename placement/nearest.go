package placement

import (
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/validation"
)

// nearest returns the candidate that is fewest edits away from word, ignoring case; the first one on a tie.
// It returns "" if none is within mostEdits.
func nearest(word string, candidates []string, mostEdits int) string {
	// No name in Kubernetes is longer, and the cost grows with the length.
	word = word[:min(len(word), validation.DNS1123SubdomainMaxLength)]
	best, fewest := "", mostEdits+1
	for _, candidate := range candidates {
		edits := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if edits < fewest {
			best, fewest = candidate, edits
		}
	}
	return best
}
