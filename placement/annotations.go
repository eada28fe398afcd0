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
	knownKeys       = []string{PriorityKey, FailbackKey, SpreadKey, PodKey, EvacuateKey}
)

// Policy is what a Service's annotations ask for.
type Policy struct {
	Priority Priority
	Failback Failback
	// Spread names the spread group within the namespace, or is empty.
	Spread string
}

// Failback says when a VIP returns to a better node that has recovered.
type Failback struct {
	Manual bool
	Delay  time.Duration
}

// Fault is one thing wrong with one annotation. The message names the cure.
type Fault struct {
	Key     string
	Message string
}

func (f Fault) String() string { return f.Key + ": " + f.Message }

// IsOurKey reports whether an annotation key is one of ours, or is meant to be.
func IsOurKey(key string) bool { return keyPattern.MatchString(key) }

// ParsePolicy reads a Service's annotations and returns every fault in them.
// The Service has opted in if there is no fault and the policy has a priority.
func ParsePolicy(annotations map[string]string) (Policy, []Fault) {
	policy := Policy{Failback: Failback{Delay: DefaultFailbackDelay}}
	var faults []Fault
	// Finding the nearest spelling is slow, and a Service can have thousands of keys.
	hintsLeft := 8
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		var problems []error
		var err error
		switch value := annotations[key]; {
		case key == PriorityKey:
			policy.Priority, problems = ParsePriority(value)
		case key == FailbackKey:
			policy.Failback, err = parseFailback(value)
		case key == SpreadKey:
			policy.Spread, err = parseSpread(value)
		case hintsLeft > 0 && IsOurKey(key) && !slices.Contains(knownKeys, key):
			hintsLeft--
			err = fmt.Errorf("unknown annotation: spell it %s", nearest(strings.TrimPrefix(key, "kube-vip.io/"), knownKeys))
		}
		if err != nil {
			problems = append(problems, err)
		}
		for _, problem := range problems {
			faults = append(faults, Fault{Key: key, Message: problem.Error()})
		}
	}
	return policy, faults
}

// Advice names the annotations of a Service that are valid but will have no effect.
func Advice(annotations map[string]string, isLoadBalancer bool) []string {
	var advice []string
	has := func(key string) bool { _, found := annotations[key]; return found }
	warnIf := func(applies bool, key, why string) {
		if applies && has(key) {
			advice = append(advice, key+" has no effect "+why)
		}
	}
	warnIf(!isLoadBalancer, PriorityKey, "unless the Service's type is LoadBalancer")
	warnIf(!has(PriorityKey), FailbackKey, "without "+PriorityKey)
	warnIf(!has(PriorityKey), SpreadKey, "without "+PriorityKey)
	warnIf(true, PodKey, "on a Service: put it on the pods")
	warnIf(true, EvacuateKey, "on a Service: put it on the Node")
	return advice
}

// PodAttractsVIP reads a Pod's annotations. As in kube-vip-watcher, any value that is not a "no" is a "yes".
func PodAttractsVIP(annotations map[string]string) bool {
	value := keyword(annotations[PodKey])
	return value != "" && !meansNo(value)
}

// Evacuating reads a Node's annotations. The value only says who asked, so it may be empty.
func Evacuating(annotations map[string]string) bool {
	value, marked := annotations[EvacuateKey]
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
		return "", errors.New(`the group name is empty: write one, such as "ingress", or remove the annotation`)
	}
	if len(validation.IsValidLabelValue(group)) > 0 {
		return "", fmt.Errorf(`%s is not a group name: use up to 63 letters, digits, "-", "_" and "."`, quote(text))
	}
	return strings.Clone(group), nil // or it would keep any amount of white space alive
}

func keyword(text string) string { return strings.ToLower(trim(text)) }

// trim also drops the invisible characters that come along with copy and paste.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

// quote keeps user text inert and short inside a message.
func quote(text string) string {
	const longest = 80
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "..."
	}
	return fmt.Sprintf("%q", text)
}
