package agent

import (
	"context"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARefusalIsAnAnswerAndAServerErrorIsNone(t *testing.T) {
	status := func(code int32) error { return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code}} }
	for err, want := range map[error]bool{
		nil: true, status(403): true, status(404): true, status(429): true,
		status(500): false, status(503): false, context.DeadlineExceeded: false, syscall.ECONNREFUSED: false,
	} {
		if isAnswer(err) != want {
			t.Errorf("%#v: want %t", err, want)
		}
	}
}
