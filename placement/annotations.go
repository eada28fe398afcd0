package placement

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The annotations that users write.
const (
	PriorityKey = "kubeVipBalancePriority"
	FailbackKey = "kubeVipBalanceFailback"
	SpreadKey   = "kubeVipBalanceSpread"
	RequireKey  = "kubeVipBalanceRequire"
	PodKey      = "kubeVipBalanceIP"
	EvacuateKey = "kubeVipBalanceEvacuate"
)

// KeyPattern matches our keys and their likely misspellings. The validator's match condition repeats it.
const KeyPattern = `(?i)^(kube-vip[.]io/)?kube[-_.]?vip[-_.]?bal[^/]*$`

// DefaultFailbackDelay outlasts a pod that flaps, and is short enough to watch.
const DefaultFailbackDelay = 10 * time.Second

var (
	keyPattern      = regexp.MustCompile(KeyPattern)
	spaceAroundUnit = regexp.MustCompile(`\s*([a-z]+)\s*`)
	serviceKeys     = []string{PriorityKey, FailbackKey, SpreadKey, RequireKey}
	keyNoise        = strings.NewReplacer("kube-vip.io/", "", "-", "", "_", "", ".", "", "balancer", "balance")
)

// Fault is one thing wrong with one annotation, or with one field of a VIPPolicy. The message names the cure.
type Fault struct {
	Key     string
	Message string
}

func (f Fault) String() string { return f.Key + ": " + f.Message }

// IsOurKey reports whether an annotation key is one of ours, or is meant to be.
func IsOurKey(key string) bool { return keyPattern.MatchString(key) }

// ParsePolicy reads a Service's annotations. It returns every fault, and the policy without the values that have one.
func ParsePolicy(annotations map[string]string) (Policy, []Fault) {
	policy := Policy{Failback: Failback{Delay: DefaultFailbackDelay}}
	var faults []Fault
	// Finding the nearest spelling is slow, and a Service can have thousands of keys.
	hintsLeft := 8

	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		var problems []error
		value := annotations[key]
		switch {
		case key == RequireKey:
			if nodes, err := parseRequire(value); err != nil {
				problems = []error{err}
			} else {
				policy.Rules = []Rule{newRule(nodes, OwnAnnotation)}
			}
		case slices.Contains(serviceKeys, key):
			problems = policy.setSoft(key, value, OwnAnnotation)
		case hintsLeft > 0 && IsOurKey(key) && key != PodKey && key != EvacuateKey:
			hintsLeft--
			problems = []error{unknownKey(key)}
		}
		for _, problem := range problems {
			faults = append(faults, Fault{Key: key, Message: problem.Error()})
		}
	}
	return policy, faults
}

func unknownKey(key string) error {
	const mostTypos = 3
	if meant := nearest(keyNoise.Replace(strings.ToLower(key)), serviceKeys, mostTypos); meant != "" {
		return fmt.Errorf("unknown annotation: spell it %s", meant)
	}
	return fmt.Errorf("unknown annotation: a Service takes only %s", strings.Join(serviceKeys, ", "))
}

// Advice names the annotations of a Service that are valid but will have no effect.
func Advice(annotations map[string]string, isLoadBalancer, hasVIPPolicy bool) []string {
	var advice []string
	has := func(key string) bool { _, found := annotations[key]; return found }
	warnIf := func(applies bool, key, why string) {
		if applies && has(key) {
			advice = append(advice, key+" has no effect "+why)
		}
	}
	for _, key := range []string{PriorityKey, RequireKey} {
		warnIf(!isLoadBalancer, key, "unless the Service's type is LoadBalancer")
	}
	for _, key := range []string{FailbackKey, SpreadKey} {
		warnIf(!has(PriorityKey) && !has(RequireKey) && !hasVIPPolicy, key, "without "+PriorityKey+" or a VIPPolicy")
	}
	warnIf(true, PodKey, "on a Service: put it on the pods")
	warnIf(true, EvacuateKey, "on a Service: put it on the Node")
	return advice
}

// PodAttractsVIP reads a Pod's annotations. As in kube-vip-watcher, any value that is not a "no" is a "yes".
func PodAttractsVIP(annotations map[string]string) bool {
	value := keyword(annotations[PodKey])
	return value != "" && !meansNo(value)
}

// Evacuating reads a Node's annotations, or its labels. The value only says who asked, so it may be empty.
func Evacuating(marks map[string]string) bool {
	value, marked := marks[EvacuateKey]
	return marked && !meansNo(keyword(value))
}

func meansNo(word string) bool {
	return slices.Contains([]string{"false", "no", "off", "0"}, word)
}

func parseFailback(text string) (Failback, error) {
	word := keyword(text)
	switch word {
	case "immediate":
		return Failback{}, nil
	case "manual":
		return Failback{Manual: true}, nil
	}
	delay, err := time.ParseDuration(spaceAroundUnit.ReplaceAllString(word, "$1"))
	if err != nil || delay < 0 {
		return Failback{}, fmt.Errorf(`%s is not valid: write "immediate", "manual", or a delay with its unit, `+
			`such as "30s" or "5m"`, quote(text))
	}
	return Failback{Delay: delay}, nil
}

func parseSpread(text string) (string, error) {
	group := keyword(text)
	if group == "" {
		return "", errors.New(`the group name is empty: write one, such as "ingress", or leave the key out`)
	}
	if len(validation.IsValidLabelValue(group)) > 0 {
		return "", fmt.Errorf(`%s is not a group name: use up to 63 letters, digits, "-", "_" and "."`, quote(text))
	}
	return strings.Clone(group), nil // or it would keep any amount of white space alive
}

func keyword(text string) string { return strings.ToLower(trim(text)) }

func trim(text string) string { return strings.TrimFunc(text, isBlank) }

// isBlank includes the invisible characters that come along with copy and paste.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// quote keeps user text inert and short inside a message.
func quote(text string) string {
	const longest = 80
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "..."
	}
	return fmt.Sprintf("%q", text)
}
