package placement

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// The accepted and refused forms are tested through the API server, in test/integration.

func FuzzParsePriority(f *testing.F) {
	for _, seed := range []string{
		"n1, n2", " N1 ,\n zone = A, * ,", "a,,b", `["a"]`, "- a\n- b", "*,a", "a=", "\ufeffa\u00a0", "a;b", "=", "İ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		priority, problems := ParsePriority(text)
		if (len(priority) == 0) == (len(problems) == 0) {
			t.Fatalf("%q gave both or neither of %v and %v", text, priority, problems)
		}
		for _, problem := range problems {
			if strings.ContainsAny(problem.Error(), "\n\r\x00\x1b") {
				t.Fatalf("%q put a control character into the message %q", text, problem)
			}
		}
		if len(problems) > 0 {
			return
		}
		spaced := " " + strings.ReplaceAll(priority.String(), ", ", "\t,\r\n") + ","
		for _, variant := range []string{priority.String(), spaced} {
			if again, problems := ParsePriority(variant); !slices.Equal(again, priority) && len(variant) <= MaxPriorityBytes {
				t.Fatalf("%q parsed as %v, but %q as %v %v", text, priority, variant, again, problems)
			}
		}
	})
}

func TestTypedFormsMeanTheCleanForm(t *testing.T) {
	policy, faults := ParsePolicy(map[string]string{
		PriorityKey: "\ufeff Node-6 ,\r\n\tzone = East\u00a0, *, ",
		FailbackKey: " 1M 30S ", SpreadKey: " Ingress\n", "other": "x",
	})
	if len(faults) > 0 || policy.Priority.String() != "node-6, zone=East, *" ||
		policy.Failback != (Failback{Delay: 90 * time.Second}) || policy.Spread != "ingress" {
		t.Errorf("got %+v, %v", policy, faults)
	}
}

func TestFailbackForms(t *testing.T) {
	for text, want := range map[string]Failback{
		"Manual": {Manual: true}, "IMMEDIATE": {}, "0": {}, "2h": {Delay: 2 * time.Hour},
	} {
		if got, err := parseFailback(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	if policy, _ := ParsePolicy(nil); policy.Failback != (Failback{Delay: 10 * time.Second}) {
		t.Errorf("the default is %+v", policy.Failback)
	}
}

func TestFalseMeansNo(t *testing.T) {
	for value, want := range map[string]bool{
		"true": true, " True ": true, "yes": true, "false": false, "False\n": false, "": false,
	} {
		if got := PodAttractsVIP(map[string]string{PodKey: value}); got != want {
			t.Errorf("%s=%q: got %v", PodKey, value, got)
		}
	}
	for value, want := range map[string]bool{"drain": true, "": true, "false": false} {
		if got := Evacuating(map[string]string{EvacuateKey: value}); got != want {
			t.Errorf("%s=%q: got %v", EvacuateKey, value, got)
		}
	}
	if Evacuating(nil) {
		t.Error("an unmarked node evacuates")
	}
}
