package placement

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// MaxPolicyAddresses is how many entries a VIPPolicy may match addresses by.
const MaxPolicyAddresses = 256

// VIPPolicy is what the resource of that name asks for. It is immutable.
type VIPPolicy struct {
	Name   string
	Weight int32
	Policy

	// addresses is empty for all, and a selector is nil for all.
	addresses            []netipx.IPRange
	namespaces, services labels.Selector
	// Unmatchable is set if its match has a fault, so that nobody can tell which Services it means.
	Unmatchable bool
}

// Subject is what a VIPPolicy matches a Service by.
type Subject struct {
	Addresses []netip.Addr
	Labels    map[string]string
	// NamespaceLabels is nil while the namespace is unknown.
	NamespaceLabels map[string]string
}

// ParseVIPPolicy returns every fault, and the policy without the values that have one.
func ParseVIPPolicy(object *v1alpha1.VIPPolicy) (*VIPPolicy, []Fault) {
	spec, from := object.Spec, Source("VIPPolicy "+object.Name)
	p := &VIPPolicy{Name: object.Name, Weight: spec.Weight}
	var faults []Fault
	for _, fault := range object.Faults {
		// The balancer writes the status anew.
		if strings.HasPrefix(fault.Path, "spec") {
			faults = append(faults, Fault{Key: fault.Path, Message: fault.Message})
			p.Unmatchable = p.Unmatchable || isInMatch(fault.Path) && !fault.KeepsItsMeaning()
		}
	}
	note := func(field string, problems ...error) {
		for _, problem := range problems {
			p.Unmatchable = p.Unmatchable || isInMatch(field)
			faults = append(faults, Fault{Key: field, Message: problem.Error()})
		}
	}
	selector := func(field string, written *metav1.LabelSelector) labels.Selector {
		if written == nil {
			return nil
		}
		parsed, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			note(field, fmt.Errorf("not a label selector: %w", err))
		}
		return parsed
	}

	if count := len(spec.Match.Addresses); count > MaxPolicyAddresses {
		note("spec.match.addresses", fmt.Errorf("the list has %d entries and the limit is %d: write subnets or ranges",
			count, MaxPolicyAddresses))
		spec.Match.Addresses = nil
	}
	for i, text := range spec.Match.Addresses {
		addresses, err := parseAddressRange(text)
		p.addresses = append(p.addresses, addresses)
		if err != nil {
			note(fmt.Sprintf("spec.match.addresses[%d]", i), err)
		}
	}
	p.namespaces = selector("spec.match.namespaceSelector", spec.Match.NamespaceSelector)
	p.services = selector("spec.match.serviceSelector", spec.Match.ServiceSelector)

	for _, soft := range []struct{ field, key, text string }{
		{"spec.priority", PriorityKey, spec.Priority},
		{"spec.failback", FailbackKey, spec.Failback},
		{"spec.spread", SpreadKey, spec.Spread},
	} {
		if soft.text != "" {
			note(soft.field, p.setSoft(soft.key, soft.text, from)...)
		}
	}
	allowed := selector("spec.allowedNodes", spec.AllowedNodes)
	if allowed != nil && !allowed.Empty() {
		p.Rules = []Rule{newRule(allowed, from)}
	}
	return p, faults
}

func isInMatch(path string) bool { return strings.HasPrefix(path, "spec.match") }

// parseAddressRange also takes the ranges that kube-vip's cloud provider does, so that its pools can be copied.
func parseAddressRange(text string) (netipx.IPRange, error) {
	if prefix, err := netip.ParsePrefix(trim(text)); err == nil && !prefix.Addr().Is4In6() {
		return netipx.RangeOfPrefix(prefix), nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, _ := netip.ParseAddr(trim(from))
	last, _ := netip.ParseAddr(trim(to))
	addresses := netipx.IPRangeFrom(first.Unmap(), last.Unmap())
	if !addresses.IsValid() {
		return addresses, fmt.Errorf(`%s is not valid: write one address, subnet or range in each entry, `+
			`as in "10.0.0.5", "10.0.0.0/24" or "10.0.0.5-10.0.0.9"`, quote(text))
	}
	return addresses, nil
}

// Matches reports whether the policy applies to a Service. One address in its ranges is enough.
func (p *VIPPolicy) Matches(service Subject) bool {
	switch {
	case p.Unmatchable,
		p.services != nil && !p.services.Matches(labels.Set(service.Labels)),
		p.SelectsNamespaces() &&
			(service.NamespaceLabels == nil || !p.namespaces.Matches(labels.Set(service.NamespaceLabels))):
		return false
	}
	return len(p.addresses) == 0 || slices.ContainsFunc(p.addresses, func(r netipx.IPRange) bool {
		return slices.ContainsFunc(service.Addresses, r.Contains)
	})
}

// SelectsNamespaces reports whether the labels of namespaces bear on what it matches.
func (p *VIPPolicy) SelectsNamespaces() bool { return p.namespaces != nil && !p.namespaces.Empty() }

// ByWeight puts the heaviest policy first, and among equals the first by name.
func ByWeight(a, b *VIPPolicy) int {
	return cmp.Or(cmp.Compare(b.Weight, a.Weight), strings.Compare(a.Name, b.Name))
}
