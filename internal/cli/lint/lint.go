// Package lint applies the validator's rules to manifests, without a cluster.
package lint

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/document"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	maxFileSize = 16 * document.MiB
	maxFindings = 10_000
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
	for value, err := range document.Manifests(text, maxFileSize) {
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if text, isText := value.(string); isText && strings.Contains(text, "apiVersion") {
			return fmt.Errorf(`%s: the document %.40q reads as one string: comments begin with "#", and keys end in ": "`,
				file, text)
		}
		if r.check(file, value, metav1.TypeMeta{}); len(r.Findings) > maxFindings {
			r.Findings = r.Findings[:maxFindings]
			return fmt.Errorf("%s: over %d findings; the rest is not checked", file, maxFindings)
		}
	}
	return nil
}

// check takes the type of an object that names no kind. The API server leaves it off the items of a typed list.
func (r *Result) check(file string, value any, implied metav1.TypeMeta) {
	// Patches and playbooks lie beside manifests, and are no objects.
	fields, isObject := value.(map[string]any)
	if !isObject || len(r.Findings) > maxFindings {
		return
	}
	exact, meant := typeOf(fields)
	if meant.Kind == "" {
		exact, meant = implied, implied
	}
	items, _ := fields["items"].([]any)
	for _, item := range items {
		r.check(file, item, itemType(exact))
	}
	if meansService(meant) {
		r.checkService(file, &unstructured.Unstructured{Object: fields}, exact)
	}
}

func (r *Result) checkService(file string, service *unstructured.Unstructured, kind metav1.TypeMeta) {
	r.Services++
	// A name longer than Kubernetes allows would widen every row.
	name := "Service " + strings.TrimPrefix(fmt.Sprintf("%.63s/%.63s", service.GetNamespace(), service.GetName()), "/")
	add := func(severity report.Severity, message string) {
		if len(r.Findings) <= maxFindings {
			r.Findings = append(r.Findings, Finding{File: file, Object: name, Severity: severity, Message: notice.Clip(message)})
		}
	}
	if kind.Kind != serviceKind.Kind {
		add(report.Error, `Kubernetes takes only the exact spelling: write "kind: Service"`)
	}
	if kind.APIVersion != serviceKind.APIVersion {
		add(report.Error, `Kubernetes takes only the exact spelling: write "apiVersion: v1"`)
	}
	field, _, _ := unstructured.NestedFieldNoCopy(service.Object, "metadata", "annotations")
	typed, isMap := field.(map[string]any)
	if field != nil && !isMap {
		add(report.Error, `metadata.annotations is not a map: write each as "key: value"`)
	}
	annotations, notText := map[string]string{}, map[string]bool{}
	for key, value := range typed {
		annotations[key], _ = value.(string)
	}
	if err := validation.ValidateAnnotationsSize(annotations); err != nil {
		add(report.Error, "metadata.annotations: "+err.Error())
		return
	}
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		if _, isText := typed[key].(string); !isText && typed[key] != nil && placement.IsOurKey(key) {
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
