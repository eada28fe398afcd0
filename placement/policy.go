package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Source says where a value of a Policy comes from.
type Source string

// The sources other than a VIPPolicy.
const (
	Default       Source = ""
	OwnAnnotation Source = "annotation"
)

// IsVIPPolicy reports whether an administrator has set the value for many Services.
func (s Source) IsVIPPolicy() bool { return s != Default && s != OwnAnnotation }

// Policy is what is asked for a VIP: by a Service's annotations, by a VIPPolicy, or by all of them together.
type Policy struct {
	Priority Priority
	Failback Failback
	// Spread names the spread group, or is empty. A Service's own is one within its namespace.
	Spread string
	// Rules must all hold for a node.
	Rules []Rule

	PriorityFrom, FailbackFrom, SpreadFrom Source
}

// Failback says when a VIP returns to a better node that has recovered.
type Failback struct {
	Manual bool
	Delay  time.Duration
}

func (f Failback) String() string {
	switch {
	case f.Manual:
		return "manual"
	case f.Delay == 0:
		return "immediate"
	}
	return f.Delay.String()
}

// Rule is a hard rule: a node whose labels do not match it must never have the VIP.
type Rule struct {
	nodes labels.Selector
	// Text is the selector in its clean form.
	Text string
	From Source
}

func newRule(nodes labels.Selector, from Source) Rule { return Rule{nodes, nodes.String(), from} }

func (r Rule) String() string { return fmt.Sprintf("%q (%s)", r.Text, r.From) }

// DescribeRules names hard rules, and where they come from.
func DescribeRules(rules []Rule) string {
	var texts []string
	for _, rule := range rules {
		texts = append(texts, rule.String())
	}
	if len(rules) == 1 {
		return "the hard rule " + texts[0]
	}
	return "the hard rules " + strings.Join(texts, " and ")
}

// Labels returns the keys of the node labels that it depends on.
func (r Rule) Labels() (keys []string) {
	requirements, _ := r.nodes.Requirements()
	for _, requirement := range requirements {
		keys = append(keys, requirement.Key())
	}
	return keys
}

// Asks reports whether the Policy is enough to have a VIP placed.
func (p Policy) Asks() bool { return len(p.Priority) > 0 || len(p.Rules) > 0 }

// Under completes a Service's own Policy from the VIPPolicies that match it, in the order of ByWeight.
// Hard rules add up, so a Service can only narrow them. Each other value comes from the first that has one.
func (p Policy) Under(policies []*VIPPolicy) Policy {
	p.Rules = slices.Clip(p.Rules)
	for _, other := range policies {
		p.Rules = append(p.Rules, other.Rules...)
		if p.PriorityFrom == Default && other.PriorityFrom != Default {
			p.Priority, p.PriorityFrom = other.Priority, other.PriorityFrom
		}
		if p.FailbackFrom == Default && other.FailbackFrom != Default {
			p.Failback, p.FailbackFrom = other.Failback, other.FailbackFrom
		}
		if p.SpreadFrom == Default {
			p.Spread, p.SpreadFrom = other.Spread, other.SpreadFrom
		}
	}
	if len(p.Priority) == 0 && len(policies)+len(p.Rules) > 0 {
		p.Priority = Priority{{}}
	}
	return p
}

// setSoft takes in one of the three values that annotations and VIPPolicies write alike. A faulty one stays unset.
func (p *Policy) setSoft(key, text string, from Source) []error {
	switch key {
	case PriorityKey:
		priority, problems := ParsePriority(text)
		if len(problems) > 0 {
			return problems
		}
		p.Priority, p.PriorityFrom = priority, from
	case FailbackKey:
		failback, err := parseFailback(text)
		if err != nil {
			return []error{err}
		}
		p.Failback, p.FailbackFrom = failback, from
	case SpreadKey:
		spread, err := parseSpread(text)
		if err != nil {
			return []error{err}
		}
		p.Spread, p.SpreadFrom = spread, from
	}
	return nil
}
