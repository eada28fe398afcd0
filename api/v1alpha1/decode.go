package v1alpha1

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

// The API server stores values that the Go types cannot decode, such as a time without microseconds, or any text as a
// duration. A list is decoded as a whole, so an error in one object would hide all others from every reader. This file
// therefore reads what it can of an object, and keeps a note of the rest.

// FieldFault says what is wrong with one field of an object.
type FieldFault struct {
	Path, Message string
}

func (f FieldFault) String() string { return f.Path + ": " + f.Message }

// UnmarshalJSON reads whatever the API server has stored, and sets Faults.
func (a *VIPAssignment) UnmarshalJSON(data []byte) (err error) {
	type withoutMethods VIPAssignment
	a.Faults, err = decodeLeniently(data, (*withoutMethods)(a))
	if !a.IsNamedAfterItsAddress() {
		misnamed := FieldFault{"metadata.name", "it is not the first address, so the agents ignore the object"}
		a.Faults = append(a.Faults, misnamed)
	}
	return err
}

// StrictVIPPolicy fails to decode if a value has the wrong type. It is for input that the API server has not checked.
//
// +kubebuilder:object:generate=false
type StrictVIPPolicy VIPPolicy

// UnmarshalJSON reads whatever the API server has stored, and sets Faults.
func (p *VIPPolicy) UnmarshalJSON(data []byte) error {
	unreadable, err := decodeLeniently(data, (*StrictVIPPolicy)(p))
	if err != nil {
		return err
	}
	var written map[string]any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &written); err != nil {
		return err
	}
	p.Faults = append(unreadable, findBlanks(written)...)
	return nil
}

// decodeLeniently fails only for text that is no JSON object.
func decodeLeniently[T any](data []byte, into *T) ([]FieldFault, error) {
	if !mayHaveExtremeTime(data) && kjson.UnmarshalCaseSensitivePreserveInts(data, into) == nil {
		return nil, nil
	}
	var written map[string]any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &written); err != nil {
		return nil, err
	}
	var r repairer
	r.repairFields(written, reflect.TypeFor[T](), "")
	repaired, err := json.Marshal(written)
	if err != nil {
		return nil, err
	}
	var empty T
	*into = empty
	return r.faults, kjson.UnmarshalCaseSensitivePreserveInts(repaired, into)
}

// repairer changes parsed JSON until a Go type can decode it.
type repairer struct{ faults []FieldFault }

// repair returns a value as its type can decode it, or nil.
func (r *repairer) repair(value any, goType reflect.Type, path string) any {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	fields, isObject := value.(map[string]any)
	items, isList := value.([]any)
	isTime := goType == reflect.TypeFor[metav1.Time]() || goType == reflect.TypeFor[metav1.MicroTime]()
	decodesItself := reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]())
	switch {
	case value == nil:
	case isTime:
		return r.repairTime(value, path)
	case isObject && goType.Kind() == reflect.Struct && !decodesItself:
		r.repairFields(fields, goType, path)
	case isList && goType.Kind() == reflect.Slice:
		for i, item := range items {
			items[i] = r.repair(item, goType.Elem(), fmt.Sprintf("%s[%d]", path, i))
		}
	case !decodesAs(value, goType):
		r.noteUnreadable(value, path)
		return nil
	}
	return value
}

func (r *repairer) repairFields(fields map[string]any, goType reflect.Type, path string) {
	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if isInline := name == "" && field.Anonymous; isInline {
			r.repairFields(fields, field.Type, path)
			continue
		}
		fields[name] = r.repair(fields[name], field.Type, strings.TrimPrefix(path+"."+name, "."))
		if fields[name] == nil {
			delete(fields, name)
		}
	}
}

func (r *repairer) repairTime(value any, path string) any {
	text, _ := value.(string)
	written, isTime := parseDateTime(text)
	if !isTime {
		r.noteUnreadable(value, path)
		return nil
	}
	nearest := nearestWritable(written)
	repaired := nearest.Format(metav1.RFC3339Micro)
	if !nearest.Equal(written) {
		r.faults = append(r.faults, FieldFault{path, fmt.Sprintf("%.40q is out of range, and is read as %s", text, repaired)})
	}
	return repaired
}

func (r *repairer) noteUnreadable(value any, path string) {
	r.faults = append(r.faults, FieldFault{path, fmt.Sprintf("%.40q cannot be read, and is ignored", fmt.Sprint(value))})
}

func decodesAs(value any, goType reflect.Type) bool {
	text, err := json.Marshal(value)
	return err == nil && kjson.UnmarshalCaseSensitivePreserveInts(text, reflect.New(goType).Interface()) == nil
}
