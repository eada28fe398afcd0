// Package document reads users' YAML and JSON files into maps, lists and scalars, at a bounded cost.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
)

// Settings reads a file of one YAML document, which is nil if the file has none. Every scalar is the text that was
// typed: True is a condition's status, and 0123 may be a password. A key may not be given twice.
func Settings(file io.Reader, limit Limit) (settings map[string]any, err error) {
	text, err := limit.read(file)
	if err != nil {
		return nil, err
	}
	values := builder{limit: limit, scalar: asTyped, uniqueKeys: true}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		value, line, err := values.next(decoder)
		fields, isMap := value.(map[string]any)
		switch {
		case errors.Is(err, io.EOF):
			return settings, nil
		case err != nil:
			return nil, err
		case value == nil:
		case settings != nil:
			return nil, fmt.Errorf("line %d: a second YAML document; give the config alone", line)
		case !isMap:
			return nil, fmt.Errorf(`line %d: not a map: write each setting as "key: value"`, line)
		default:
			settings = fields
		}
	}
}

// Manifests yields the documents of a YAML or JSON stream as kubectl reads them, up to the first error.
// Values may share parts, so callers must not change them.
func Manifests(file io.Reader, limit Limit) iter.Seq2[any, error] {
	return func(yield func(any, error) bool) {
		text, err := limit.read(file)
		if err != nil {
			yield(nil, err)
			return
		}
		next := yamlManifests(text, limit)
		if isJSONStream(text) {
			next = jsonManifests(text)
		}
		for {
			value, err := next()
			if errors.Is(err, io.EOF) || !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// isJSONStream leaves to YAML what only begins like JSON, such as objects with "---" between them.
func isJSONStream(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.Decode(&struct{}{}) != nil {
		return false
	}
	rest := bytes.TrimSpace(text[decoder.InputOffset():])
	return len(rest) == 0 || rest[0] == '{'
}

func jsonManifests(text []byte) func() (any, error) {
	decoder, number := json.NewDecoder(bytes.NewReader(text)), 0
	return func() (any, error) {
		var object map[string]any
		number++
		if err := decoder.Decode(&object); err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		return object, nil
	}
}

func yamlManifests(text []byte, limit Limit) func() (any, error) {
	decoder, values := yaml.NewDecoder(bytes.NewReader(text)), builder{limit: limit, scalar: asKubectl}
	return func() (any, error) {
		value, _, err := values.next(decoder)
		return value, err
	}
}
