// Package lint applies the validator's rules to manifests, without a cluster.
package lint

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Result is what Read has found so far.
type Result struct {
	Services int       `json:"services"`
	Findings []Finding `json:"findings"`
}

// Finding is an error if the validator would refuse the Service, and a warning if it would warn.
type Finding struct {
	File     string          `json:"file"`
	Object   string          `json:"object"`
	Severity report.Severity `json:"severity"`
	Message  string          `json:"message"`
}

// Read checks the Services in a stream of YAML or JSON documents. It stops at one that does not parse.
func (r *Result) Read(file string, text io.Reader) error {
	const sniff = 4096
	decoder := yaml.NewYAMLOrJSONDecoder(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), sniff)
	for number := 1; ; number++ {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: document %d: %w", file, number, err)
		}
		// Patches and playbooks lie beside manifests, and are no objects.
		if fields, isObject := document.(map[string]any); isObject {
			r.check(file, &unstructured.Unstructured{Object: fields})
		}
	}
}

func (r *Result) check(file string, object *unstructured.Unstructured) {
	if items, isList := object.Object["items"].([]any); isList {
		for _, item := range items {
			fields, isObject := item.(map[string]any)
			if !isObject {
				continue
			}
			member := &unstructured.Unstructured{Object: fields}
			// The API server leaves the kind off the items of a typed list.
			if member.GetKind() == "" {
				member.SetAPIVersion(object.GetAPIVersion())
				member.SetKind(strings.TrimSuffix(object.GetKind(), "List"))
			}
			r.check(file, member)
		}
	}
	if object.GetAPIVersion() == "v1" && object.GetKind() == "Service" {
		r.checkService(file, object)
	}
}

func (r *Result) checkService(file string, service *unstructured.Unstructured) {
	r.Services++
	name := "Service " + strings.TrimPrefix(service.GetNamespace()+"/"+service.GetName(), "/")
	add := func(severity report.Severity, message string) {
		r.Findings = append(r.Findings, Finding{File: file, Object: name, Severity: severity, Message: message})
	}
	field, _, _ := unstructured.NestedFieldNoCopy(service.Object, "metadata", "annotations")
	typed, isMap := field.(map[string]any)
	if field != nil && !isMap {
		add(report.Error, `metadata.annotations is not a map: write each as "key: value"`)
	}
	annotations, notText := map[string]string{}, map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		text, isText := typed[key].(string)
		annotations[key] = text
		if !isText && typed[key] != nil && placement.IsOurKey(key) {
			notText[key] = true
			add(report.Error, key+`: the value must be one string: put it in quotes, with commas between the entries`)
		}
	}
	_, faults := placement.ParsePolicy(annotations)
	for _, fault := range faults {
		if !notText[fault.Key] {
			add(report.Error, fault.String())
		}
	}
	serviceType, _, _ := unstructured.NestedString(service.Object, "spec", "type")
	for _, advice := range placement.Advice(annotations, serviceType == string(corev1.ServiceTypeLoadBalancer)) {
		add(report.Warning, advice)
	}
}

// Count returns how many findings have a severity.
func (r Result) Count(severity report.Severity) (count int) {
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}

// Table implements report.Report.
func (r Result) Table() report.Table {
	table := report.Table{
		Header: []string{"FILE", "OBJECT", "SEVERITY", "MESSAGE"},
		Below: []string{fmt.Sprintf("Services: %d, errors: %d, warnings: %d.",
			r.Services, r.Count(report.Error), r.Count(report.Warning))},
	}
	for _, finding := range r.Findings {
		table.Rows = append(table.Rows, []string{finding.File, finding.Object, string(finding.Severity), finding.Message})
	}
	return table
}
