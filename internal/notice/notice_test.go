package notice

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
)

func emitted(note string) string {
	recorder := events.NewFakeRecorder(1)
	Notice{Warning: true, Reason: "Why", Note: note}.Emit(recorder, &corev1.Service{}, "Test")
	return strings.TrimPrefix(<-recorder.Events, "Warning Why ")
}

func TestANoteIsInertAndShortEnough(t *testing.T) {
	if got, want := emitted("100%s \x1b[2J\u202e\n"), `100%s \x1b[2J\u202e\n`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	got := emitted(strings.Repeat("é", 2000))
	if len(got) > 1024 || !utf8.ValidString(got) || !strings.HasSuffix(got, "...") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}

func TestAProblemIsNewOnceEachTimeThatItArises(t *testing.T) {
	var tracker Tracker[string]
	for i, step := range []struct{ problems, added string }{
		{"a a", "a"}, {"a b", "b"}, {"b", ""}, {"a b", "a"}, {"", ""},
	} {
		added := tracker.Update(types.NamespacedName{Name: "web"}, strings.Fields(step.problems)...)
		if !slices.Equal(added, strings.Fields(step.added)) {
			t.Errorf("step %d: got %v, want %q", i, added, step.added)
		}
	}
	if len(tracker.reported) > 0 {
		t.Errorf("an object without problems is still remembered: %v", tracker.reported)
	}
}

func TestJSONKeepsItsValueAndHasNothingThatATerminalActsOn(t *testing.T) {
	const text = "é \x1b \x7f \u009b \u202e \U000e0001"
	encoded, _ := json.Marshal(text)
	var log bytes.Buffer
	_, err := JSONLog{&log}.Write(encoded)
	var decoded string
	err = errors.Join(err, json.Unmarshal(log.Bytes(), &decoded))
	if err != nil || decoded != text ||
		strings.ContainsFunc(log.String(), func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("%q reads as %q, %v", log.String(), decoded, err)
	}
}
