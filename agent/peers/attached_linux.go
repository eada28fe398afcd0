package peers

import (
	"bytes"
	"cmp"
	"errors"
	"net/netip"
	"time"

	"github.com/go-logr/logr"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// An interface's addresses and gateway are read at lookSpacing, or at troubleSpacing while it does not work.
const lookSpacing, troubleSpacing = 10 * time.Second, 500 * time.Millisecond

// attachedSockets follow an interface through changes of its address, and through being made anew.
type attachedSockets struct {
	// sockets is nil while the interface is missing or has no address.
	sockets  *sockets
	lookedAt time.Time
	troubled bool
	// failure is the last that was logged.
	failure string
}

func (s *attachedSockets) isDueForLook() bool {
	since := time.Since(s.lookedAt)
	return since >= lookSpacing || s.troubled && since >= troubleSpacing
}

// look reads how the interface is attached, and opens new sockets if that has changed.
func (s *attachedSockets) look(name string, peer netip.Addr) error {
	at, err := findAttachment(name, peer)
	s.lookedAt, s.troubled = time.Now(), err != nil
	if err != nil {
		return err
	}
	if old := s.sockets; old != nil && old.index == at.index && old.ip == at.ip && bytes.Equal(old.mac, at.mac) {
		// A link that goes down loses its routes, and its gateway is then a witness that does not answer.
		at.gateway = cmp.Or(at.gateway, old.gateway)
		old.attachment = at
		return nil
	}
	closeErr := s.close()
	s.sockets, err = openSockets(name, at)
	s.troubled = err != nil
	return errors.Join(closeErr, err)
}

func (s *attachedSockets) close() error {
	old := s.sockets
	s.sockets = nil
	if old == nil {
		return nil
	}
	return old.close()
}

// noteFailure logs an error unless it is the same as the last.
func (s *attachedSockets) noteFailure(log logr.Logger, message string, key decide.Segment, err error) {
	if err == nil {
		s.failure = ""
	} else if err.Error() != s.failure {
		log.Error(err, message, "interface", key.Interface)
		s.failure = err.Error()
	}
}
