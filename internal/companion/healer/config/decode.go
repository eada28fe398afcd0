package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
)

// decode fills a struct that holds the defaults. Keys match in any case, as magnum-auto-healer's do.
func (f *faults) decode(prefix string, tree map[string]any, into any) {
	var metadata mapstructure.Metadata
	settings := &mapstructure.DecoderConfig{Result: into, TagName: "key", Metadata: &metadata, DecodeHook: readValue}
	decoder, err := mapstructure.NewDecoder(settings)
	if err == nil {
		err = decoder.Decode(tree)
	}
	f.addDecodeErrors(prefix, err)
	slices.Sort(metadata.Unused)
	for _, key := range metadata.Unused {
		f.add(prefix+key, "unknown key")
	}
}

func (f *faults) addDecodeErrors(prefix string, err error) {
	switch err := err.(type) { //nolint:errorlint // This walks the tree of errors itself.
	case nil:
	case *mapstructure.DecodeError:
		f.add(prefix+err.Name(), "%v", err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			f.addDecodeErrors(prefix, each)
		}
	case interface{ Unwrap() error }:
		f.addDecodeErrors(prefix, err.Unwrap())
	default:
		f.add(strings.TrimSuffix(prefix, "."), "%v", err)
	}
}

// readValue turns text into the type of its field.
func readValue(_, to reflect.Type, value any) (any, error) {
	typed, isText := value.(string)
	if !isText || to.Kind() == reflect.Interface {
		return value, nil
	}
	text := strings.TrimSpace(typed)
	switch reflect.Zero(to).Interface().(type) {
	case Secret:
		return strings.TrimRight(typed, "\r\n"), nil
	case []string, []int:
		return strings.Split(text, ","), nil
	case bool:
		return readBool(text)
	case int:
		if number, err := strconv.Atoi(text); err == nil {
			return number, nil
		}
		return nil, fmt.Errorf("%q is not a whole number", text)
	case time.Duration:
		duration, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err == nil && duration >= 0 {
			return duration, nil
		}
		return nil, fmt.Errorf("%q is not a duration such as 30s, 5m or 1h", text)
	case Percent:
		digits, signed := strings.CutSuffix(text, "%")
		if number, err := strconv.Atoi(strings.TrimSpace(digits)); signed && err == nil && number >= 0 && number <= 100 {
			return number, nil
		}
		return nil, fmt.Errorf("%q is not a percentage from 0%% to 100%%", text)
	}
	return text, nil
}

func readBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}
