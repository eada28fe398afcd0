package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

func asTyped(node *yaml.Node) (any, error) {
	if node.Tag == "!!null" {
		return nil, nil
	}
	return node.Value, nil
}

// asKubectl follows YAML 1.1, in which a bare yes or off is a boolean. A date stays text.
func asKubectl(node *yaml.Node) (value any, err error) {
	const longestBoolean = len("off")
	var boolean bool
	switch node.Tag {
	case "!!null":
		return nil, nil
	case "!!str", "!!timestamp":
		if node.Style == 0 && len(node.Value) <= longestBoolean && node.Decode(&boolean) == nil {
			return boolean, nil
		}
		return node.Value, nil
	}
	if err := node.Decode(&value); err != nil {
		return nil, fmt.Errorf("line %d: %.200w", node.Line, err)
	}
	return value, nil
}
