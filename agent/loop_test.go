package agent

import (
	"testing"
	"time"
)

func TestOnlyALastingFailureToAnswerIsReportedAndThenForAWhile(t *testing.T) {
	var fault answerFault
	for _, step := range []struct {
		at            time.Duration
		failure, want string
	}{
		{0, "blip", ""}, {answerPatience, "", ""},
		{2 * answerPatience, "no socket", ""}, {3 * answerPatience, "no socket", "no socket"},
		{answerPause, "", "no socket"}, {answerPause + 3*answerPatience, "", ""},
	} {
		if got := fault.note(time.Unix(1e9, 0).Add(step.at), step.failure); got != step.want {
			t.Errorf("at %v: got %q, want %q", step.at, got, step.want)
		}
	}
}
