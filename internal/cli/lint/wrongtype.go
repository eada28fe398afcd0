package lint

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// describeWrongType says how to write the field that did not decode.
func describeWrongType(err error) string {
	wrong, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	if !isWrongType {
		return "a value cannot be read: " + err.Error()
	}
	cure := `write a map, as in "key: value"`
	switch wrong.Type.Kind() {
	case reflect.String:
		cure = "text goes in quotes, with commas between entries"
	case reflect.Int32, reflect.Int64:
		cure = "write a whole number of up to nine digits, without quotes"
	case reflect.Slice:
		cure = `write a list, as in "[first, second]"`
	default:
	}
	return fmt.Sprintf("%s: the value has the wrong type (%s): %s", wrong.Field, wrong.Value, cure)
}
