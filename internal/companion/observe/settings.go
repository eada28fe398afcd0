package observe

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ReadSecret returns a file's text, or value if path is empty, without what editors and shells put around it.
func ReadSecret(path, value string) (string, error) {
	if path != "" {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		value = string(content)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), value)
	return strings.TrimSpace(text), err
}

// CleanClusterName returns the value of --cluster-name in the one form that is stored.
func CleanClusterName(name string) (string, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("--cluster-name %q must be up to 63 letters, digits and inner hyphens", name)
	}
	return name, nil
}
