package document

import (
	"fmt"
	"maps"

	"go.yaml.in/yaml/v3"
)

// builder turns the YAML library's nodes into values. The library's own Decode compares each key with every other,
// and does not weigh what an alias repeats.
type builder struct {
	limit      Limit
	scalar     func(*yaml.Node) (any, error)
	uniqueKeys bool

	anchors map[*yaml.Node]anchor
	// size is that of all values so far, with aliases written out. repeated is the part that the file does not spell.
	size, repeated int
}

// bytesPerValue is what a value weighs beside its text.
const bytesPerValue = 16

type anchor struct {
	value any
	size  int
}

// next returns a stream's next document and its line, or io.EOF.
func (b *builder) next(decoder *yaml.Decoder) (value any, line int, err error) {
	var document yaml.Node
	if err := decoder.Decode(&document); err != nil {
		return nil, 0, err
	}
	b.anchors = map[*yaml.Node]anchor{}
	value, err = b.value(document.Content[0], "")
	return value, document.Line, err
}

// value builds a node that stands under the key parent.
func (b *builder) value(node *yaml.Node, parent string) (value any, err error) {
	before := b.size
	b.size += bytesPerValue + len(node.Value)
	switch node.Kind {
	case yaml.AliasNode:
		target, complete := b.anchors[node.Alias]
		if !complete {
			return nil, fmt.Errorf("line %d: the anchor %.40q contains its alias, or is in another document",
				node.Line, node.Value)
		}
		return target.value, b.repeat(node, target.size)
	case yaml.MappingNode:
		value, err = b.mapping(node, parent)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = b.value(node.Content[i], parent)
		}
		value = list
	default:
		value, err = b.scalar(node)
	}
	if node.Anchor != "" {
		b.anchors[node] = anchor{value, b.size - before}
	}
	// The nodes are the larger part, and can be collected while the values grow.
	node.Content = nil
	return value, err
}

func (b *builder) repeat(node *yaml.Node, size int) error {
	b.size += size
	b.repeated += size
	if b.repeated > int(b.limit) {
		return fmt.Errorf("line %d: aliases repeat over %s", node.Line, b.limit)
	}
	return nil
}

func (b *builder) mapping(node *yaml.Node, parent string) (map[string]any, error) {
	fields, merged := map[string]any{}, map[string]any{}
	for i := 0; i < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		key, err := b.key(keyNode, parent)
		if err != nil {
			return nil, err
		}
		value, err := b.value(node.Content[i+1], key)
		switch _, given := fields[key]; {
		case err != nil:
		case keyNode.Tag == "!!merge":
			err = b.merge(keyNode, merged, value)
		case given && b.uniqueKeys:
			err = keyFault(keyNode, parent, "is already defined")
		default:
			fields[key] = value
		}
		if err != nil {
			return nil, err
		}
	}
	if len(merged) == 0 {
		return fields, nil
	}
	maps.Copy(merged, fields)
	return merged, nil
}

func (b *builder) key(node *yaml.Node, parent string) (string, error) {
	value, err := b.value(node, parent)
	if err != nil {
		return "", err
	}
	if node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.ScalarNode && value != nil {
		return node.Alias.Value, nil
	}
	switch value.(type) {
	case nil:
		return "", keyFault(node, parent, "is null; put it in quotes")
	case []any, map[string]any:
		return "", keyFault(node, parent, "is a list or a map, as in a template that was not rendered")
	}
	return node.Value, nil
}

func keyFault(key *yaml.Node, parent, fault string) error {
	name := "a key"
	if key.Value != "" {
		name = fmt.Sprintf("the key %.100q", key.Value)
	}
	if parent != "" {
		name += fmt.Sprintf(" under %.100s", parent)
	}
	return fmt.Errorf("line %d: %s %s", key.Line, name, fault)
}

// merge adds the value of the key "<<", which is a map or a list of maps. The first to have a key gives its value.
func (b *builder) merge(key *yaml.Node, into map[string]any, value any) error {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for _, source := range sources {
		fields, isMap := source.(map[string]any)
		if !isMap {
			return fmt.Errorf("line %d: << takes a map or a list of maps", key.Line)
		}
		if err := b.repeat(key, len(fields)*2*bytesPerValue); err != nil {
			return err
		}
		for name, field := range fields {
			if _, given := into[name]; !given {
				into[name] = field
			}
		}
	}
	return nil
}
