package bed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: ["` + ProductUser + `"]
`

// A Request is one call of the product to the API server.
type Request struct {
	Received  time.Time
	Verb      string
	Resource  string
	Namespace string
	Name      string
	URI       string
	Code      int
}

// IsWrite reports whether the request asked for a change.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb)
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.Received.Format("15:04:05.000"), r.Verb, r.URI, r.Code)
}

func (b *Bed) auditLogPath() string {
	return filepath.Join(b.Dir, "audit.log")
}

func (b *Bed) prepareAudit() (flags []string, err error) {
	policy := filepath.Join(b.Dir, "audit-policy.yaml")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		return nil, fmt.Errorf("write the audit policy: %w", err)
	}
	return []string{"--audit-policy-file=" + policy, "--audit-log-path=" + b.auditLogPath(), "--audit-log-maxsize=0"}, nil
}

// ProductRequests lists the requests of the product's user that arrived after since. A watch is listed once it has
// begun.
func (b *Bed) ProductRequests(since time.Time) ([]Request, error) {
	if !b.options.Audit {
		return nil, errors.New("the bed was started without Options.Audit")
	}
	log, err := os.ReadFile(b.auditLogPath())
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	var requests []Request
	seen := map[string]bool{}
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // Still being written.
		}
		var event struct {
			AuditID, Verb, RequestURI string
			RequestReceivedTimestamp  time.Time
			ObjectRef                 struct{ Resource, Namespace, Name string }
			ResponseStatus            struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("decode the audit log: %w", err)
		}
		if seen[event.AuditID] || event.RequestReceivedTimestamp.Before(since) {
			continue
		}
		seen[event.AuditID] = true
		requests = append(requests, Request{
			Received:  event.RequestReceivedTimestamp,
			Verb:      event.Verb,
			Resource:  event.ObjectRef.Resource,
			Namespace: event.ObjectRef.Namespace,
			Name:      event.ObjectRef.Name,
			URI:       event.RequestURI,
			Code:      event.ResponseStatus.Code,
		})
	}
	return requests, nil
}
