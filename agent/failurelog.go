package agent

import (
	"time"

	"github.com/go-logr/logr"
)

// failureLog logs a task that is retried several times a second: its first failure, one a minute, and its recovery.
type failureLog struct {
	log      logr.Logger
	what     string
	loggedAt time.Time
}

func (f *failureLog) note(err error) {
	switch {
	case err != nil && time.Since(f.loggedAt) >= time.Minute:
		f.log.Error(err, f.what+" failed")
		f.loggedAt = time.Now()
	case err == nil && !f.loggedAt.IsZero():
		f.log.Info(f.what + " works again")
		f.loggedAt = time.Time{}
	}
}
