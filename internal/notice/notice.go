// Package notice writes Events: it keeps their text inert and short, and reports a standing problem only once.
package notice

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
)

// Notice is the content of an Event.
type Notice struct {
	Warning      bool
	Reason, Note string
	// Node is the node that it is about, if any.
	Node string
}

// Emit records an Event on an object.
func (n Notice) Emit(recorder events.EventRecorder, object runtime.Object, action string) {
	// The recorder merges Events that differ only in their note, but not those about different nodes.
	var related runtime.Object
	if n.Node != "" {
		related = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Node}}
	}
	eventType := corev1.EventTypeNormal
	if n.Warning {
		eventType = corev1.EventTypeWarning
	}
	recorder.Eventf(object, related, eventType, n.Reason, action, "%s", Clip(n.Note))
}

// Clip returns a note as Emit records it.
func Clip(note string) string {
	const longest, ellipsis = 1024, "..." // the API server refuses a longer note
	note = Text(note)
	if len(note) > longest {
		return strings.ToValidUTF8(note[:longest-len(ellipsis)], "") + ellipsis
	}
	return note
}

// Tracker remembers which problems of each object have had their Event. The zero Tracker is ready for use.
type Tracker[Problem comparable] struct {
	mu       sync.Mutex
	reported map[types.NamespacedName]sets.Set[Problem]
}

// Update takes all the problems that an object has now, and returns the new ones. With none, it forgets the object.
func (t *Tracker[Problem]) Update(object types.NamespacedName, problems ...Problem) (added []Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, now := t.reported[object], sets.New[Problem]()
	for _, problem := range problems {
		if !before.Has(problem) && !now.Has(problem) {
			added = append(added, problem)
		}
		now.Insert(problem)
	}
	if t.reported == nil {
		t.reported = map[types.NamespacedName]sets.Set[Problem]{}
	}
	t.reported[object] = now
	if len(now) == 0 {
		delete(t.reported, object)
	}
	return added
}

// Objects returns those that have problems.
func (t *Tracker[Problem]) Objects() []types.NamespacedName {
	t.mu.Lock()
	defer t.mu.Unlock()
	return sets.KeySet(t.reported).UnsortedList()
}

// Text escapes whatever a terminal would act on, so that users' text stays one line of text.
func Text(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// Few lists the first few names, and counts the rest.
func Few(names []string) string {
	const named = 5
	if len(names) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
	}
	return strings.Join(names, ", ")
}

// Sentence ends a text with a full stop, unless it ends in a command, which would be pasted with it.
func Sentence(text string) string {
	if strings.Contains(text, "run: ") || strings.Contains(text, ": kubectl ") || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}
