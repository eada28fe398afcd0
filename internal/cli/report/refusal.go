package report

import (
	"fmt"
	"strings"
)

// Severity grades a finding.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Refusal is a negative answer, as opposed to a failure to get one. It ends a command with status 1.
type Refusal struct {
	// Reasons is empty if the report has already given them.
	Reasons []string
}

// Refuse returns a Refusal with one reason.
func Refuse(format string, args ...any) error {
	return &Refusal{Reasons: []string{fmt.Sprintf(format, args...)}}
}

func (r *Refusal) Error() string { return strings.Join(r.Reasons, "\n") }
