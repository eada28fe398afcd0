// Package lint applies the validator's rules to manifests, without a cluster.
package lint

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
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
	Policies int       `json:"policies"`
	Findings []Finding `json:"findings"`
	// Use, if set, is given each Service and each VIPPolicy that decodes.
	Use func(client.Object) `json:"-"`
}

// Finding is an error if the validator would refuse the object, and a warning if it would warn.
type Finding struct {
	File     string          `json:"file"`
	Object   string          `json:"object"`
	Severity report.Severity `json:"severity"`
	Message  string          `json:"message"`
}

// Read checks the Services and the VIPPolicies in a stream of YAML or JSON documents. It stops at one that does not
// parse.
func (r *Result) Read(file string, text io.Reader) error {
	for value, err := range document.Manifests(text, maxFileSize) {
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if text, isText := value.(string); isText && strings.Contains(text, "apiVersion") {
			return fmt.Errorf(`%s: the document %.40q reads as one string: comments begin with "#", and keys end in ": "`,
				file, text)
		}
		r.check(file, value, metav1.TypeMeta{})
		if len(r.Findings) > maxFindings {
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
	} else if meansPolicy(meant) {
		r.checkPolicy(file, &unstructured.Unstructured{Object: fields}, exact)
	}
}

// findingsOf returns how to add a finding about an object, and adds those about its type.
func (r *Result) findingsOf(file string, object *unstructured.Unstructured, written, right metav1.TypeMeta,
) func(report.Severity, string) {
	// A name longer than Kubernetes allows would widen every row.
	name := right.Kind + " " + strings.TrimPrefix(fmt.Sprintf("%.63s/%.63s", object.GetNamespace(), object.GetName()), "/")
	add := func(severity report.Severity, message string) {
		if len(r.Findings) <= maxFindings {
			r.Findings = append(r.Findings, Finding{File: file, Object: name, Severity: severity, Message: notice.Clip(message)})
		}
	}
	if written.Kind != right.Kind {
		add(report.Error, `Kubernetes takes only the exact spelling: write "kind: `+right.Kind+`"`)
	}
	if written.APIVersion != right.APIVersion {
		add(report.Error, `Kubernetes takes only the exact spelling: write "apiVersion: `+right.APIVersion+`"`)
	}
	return add
}

// decode reads an object as the API server does. unknown are the fields that it does not have.
func decode(object *unstructured.Unstructured, into any) (unknown []error, err error) {
	text, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return kjson.UnmarshalStrict(text, into)
}

func (r *Result) checkPolicy(file string, object *unstructured.Unstructured, kind metav1.TypeMeta) {
	r.Policies++
	add, policy := r.findingsOf(file, object, kind, policyKind), &v1alpha1.VIPPolicy{}
	// The policy's own decoding finds the blanks, but passes over wrong types and unknown fields.
	unknown, strictErr := decode(object, &v1alpha1.StrictVIPPolicy{})
	_, lenientErr := decode(object, policy)
	if err := cmp.Or(strictErr, lenientErr); err != nil {
		add(report.Error, describeWrongType(err))
		return
	}
	for _, field := range unknown {
		add(report.Error, field.Error())
	}
	if problems := validation.NameIsDNSSubdomain(policy.Name, false); len(problems) > 0 {
		add(report.Error, "metadata.name: "+problems[0])
	}
	_, faults := placement.ParseVIPPolicy(policy)
	for _, fault := range faults {
		add(report.Error, fault.String())
	}
	if r.Use != nil {
		r.Use(policy)
	}
}

func (r *Result) checkService(file string, service *unstructured.Unstructured, kind metav1.TypeMeta) {
	r.Services++
	add := r.findingsOf(file, service, kind, serviceKind)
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
	for _, advice := range placement.Advice(annotations, serviceType == string(corev1.ServiceTypeLoadBalancer), false) {
		add(report.Warning, advice)
	}
	if r.Use != nil {
		decoded := &corev1.Service{}
		if _, err := decode(service, decoded); err != nil {
			add(report.Error, err.Error())
			return
		}
		r.Use(decoded)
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
	}
	counts := fmt.Sprintf("Services: %d", r.Services)
	if r.Policies > 0 {
		counts += fmt.Sprintf(", VIPPolicies: %d", r.Policies)
	}
	table.Below = []string{fmt.Sprintf("%s, errors: %d, warnings: %d.", counts, r.Count(report.Error),
		r.Count(report.Warning))}
	for _, finding := range r.Findings {
		table.Rows = append(table.Rows, []string{finding.File, finding.Object, string(finding.Severity), finding.Message})
	}
	return table
}
