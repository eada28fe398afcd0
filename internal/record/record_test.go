package record

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func annotated(key, value string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}}
}

// These texts are in users' clusters. Never edit them: add the next format beside them.
func TestFormatOneIsReadWhole(t *testing.T) {
	const (
		storedRecord = `{"v":1,"durationSeconds":15,"settled":{"node":"n2","policy":"00000000000000ff"},` +
			`"move":{"kind":"Handover","reason":"LowerPriority","from":"n2","to":"n3",` +
			`"fromIdentity":"n2","fromIncarnation":"uid/0",` +
			`"started":"2026-01-02T03:04:05.000006Z","stamp":"2026-01-02T03:04:05.000007Z",` +
			`"switchAt":"2026-01-02T03:04:15.000000Z","careful":true},` +
			`"bench":{"n1":{"reason":"FailedPickup","until":"2026-01-02T03:05:00Z","failures":2,"incarnation":"uid/1"}},` +
			`"failback":{"node":"n3","at":"2026-01-02T03:04:05Z"}}`
		storedState = `{"v":1,"settings":{"ignoreCordon":true,"dryRun":true,"unelected":true,` +
			`"leaseNamespaces":["shared"],"renewDeadline":"10s","retryPeriod":"2s"},` +
			`"silent":{"n3":{"unreachable":true,"heartbeat":"2026-01-02T03:04:05.000006Z"}}}`
	)
	if got := Read(annotated("kube-vip-balancer.io/record", storedRecord)).Encode(); got != storedRecord {
		t.Errorf("got %s", got)
	}
	if got := ReadState(annotated("kube-vip-balancer.io/state", storedState)).Encode(); got != storedState {
		t.Errorf("got %s", got)
	}
}

func TestADamagedRecordReadsAsNone(t *testing.T) {
	for _, stored := range []string{
		`{"durationSeconds":15,"move":7}`,
		`{"v":1,"durationSeconds":-5}`,
		`{"v":1,"durationSeconds":15,"move":{"kind":"Forged","reason":"NodeNotReady"}}`,
		`{"v":1,"durationSeconds":15,"move":{"kind":"Failover","reason":"Forged"}}`,
		`{"v":1,"durationSeconds":15,"bench":{"n1":{"reason":"Forged"}}}`,
		`{"v":1,"settled":{"node":"n1\u001b[2J"}}`,
		`{"v":1,"bench":{"\u202e":{"reason":"FailedPickup"}}}`,
		`{"v":1,"failback":{"node":"n1","at":"9999-12-31T23:59:59Z"}}`,
		`{"v":1,"settled":{"node":"` + strings.Repeat("n", 254) + `"}}`,
	} {
		if got := Read(annotated(Key, stored)).Encode(); got != `{"v":1}` {
			t.Errorf("%s read as %s", stored, got)
		}
	}
}

func TestALaterFormatIsRecognisedWhateverItsFields(t *testing.T) {
	const stored = `{"v":2,"durationSeconds":15,"move":"new","silent":[]}`
	if got := Read(annotated(Key, stored)); !got.Version.IsLater() || got.DurationSeconds != 0 {
		t.Errorf("got %+v", got)
	}
	if got := ReadState(annotated(StateKey, stored)); !got.Version.IsLater() {
		t.Errorf("got %+v", got)
	}
}
