package agent

import "time"

// lockRetry is how soon a successor finds that the agent before it has gone.
const lockRetry = 50 * time.Millisecond

// start takes the node over from any earlier agent, and reports whether it has. Otherwise it sets when to try again.
func (l *loop) start(now time.Time) bool {
	locked, err := l.Network.TryLock()
	l.lockFailures.note(err)
	if !locked {
		// The DaemonSet stops the old agent only once the new one is ready.
		if err == nil && !l.health.ready.Swap(true) {
			l.Log.Info("Waiting for the other agent on this node to stop")
		}
		l.stepAt = now.Add(lockRetry)
		return false
	}
	l.readLinks(now)
	if !l.linksKnown {
		l.stepAt = now.Add(networkRetry)
		return false
	}
	answered, err := l.Network.Adopt()
	if err != nil {
		l.Log.Error(err, "Could not read what an earlier agent has left")
	}
	l.agent.Start(now, answered)
	l.started = true
	return true
}
