package v1alpha1

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

func TestEveryTimeThatTheAPIServerAcceptsKeepsItsMeaning(t *testing.T) {
	for written, want := range map[string]string{
		"2030-01-01T00:00:00Z":               "2030-01-01T00:00:00Z, faults: 0",
		"2030-01-01t00:00:00.5z":             "2030-01-01T00:00:00.5Z, faults: 0",
		"2030-01-01T05:30:00,25+05:30":       "2030-01-01T00:00:00.25Z, faults: 0",
		"2030-01-01T00:00:00-00:30":          "2030-01-01T00:30:00Z, faults: 0",
		"2030-01-01T00:00:00-48:99":          "2030-01-03T01:39:00Z, faults: 0",
		"2030-01-01T00:00:00x1234567890123Z": "2030-01-01T00:00:00.123456Z, faults: 0",
		"2030-01-01T00:00:00Ztail":           "2030-01-01T00:00:00Z, faults: 0",
		"0001-01-01T00:00:00.000000Z":        "0002-01-01T00:00:00Z, faults: 1",
		"9999-12-31T23:59:59.000000-01:00":   "9999-12-31T23:59:59Z, faults: 1",
	} {
		var list VIPAssignmentList
		text := fmt.Sprintf(`{"items": [{"metadata": {"name": "192.0.2.1"}, "spec": {"addresses": ["192.0.2.1"],
			"epoch": 9223372036854775807, "manualMove": {"node": "a", "until": %q}}}]}`, written)
		if err := json.Unmarshal([]byte(text), &list); err != nil {
			t.Errorf("%s: %v", written, err)
			continue
		}
		a := list.Items[0]
		got := fmt.Sprint(a.Spec.ManualMove.Until.UTC().Format(time.RFC3339Nano), ", faults: ", len(a.Faults))
		if got != want || a.Term() != "/9223372036854775807" {
			t.Errorf("%s: got %s in the term %s, want %s", written, got, a.Term(), want)
		}
	}
}

func TestAnUnreadableValueCostsOnlyItself(t *testing.T) {
	var a VIPAssignment
	err := json.Unmarshal([]byte(`{"metadata": {"name": "192.0.2.1"}, "spec": {"addresses": ["192.0.2.1"], "holder": "a"},
		"status": {"moves": [{"to": "a", "onNoNode": "1s"}, {"to": "b", "onNoNode": "7d"}]}}`), &a)
	const want = `[status.moves[1].onNoNode: "7d" cannot be read, and is ignored]`
	if err != nil || fmt.Sprint(a.Faults) != want {
		t.Fatalf("got %v and %v", a.Faults, err)
	}
	moves := a.Status.Moves
	if a.Spec.Holder != "a" || moves[0].OnNoNode.Duration != time.Second || moves[1].To != "b" {
		t.Errorf("got %+v", a)
	}
}
