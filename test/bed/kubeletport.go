package bed

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// A kubeletPort is a loopback port that can seem to be on a dead machine, without root.
type kubeletPort struct {
	address  string
	listener *net.TCPListener
	fillers  []net.Conn
	isFrozen atomic.Bool
}

// answer accepts connections, and closes them.
func (p *kubeletPort) answer() error {
	if err := p.listen(); err != nil {
		return err
	}
	p.isFrozen.Store(false)
	go AnswerProbes(p.listener, &p.isFrozen)
	return nil
}

// AnswerProbes accepts and closes connections until the listener is closed. While frozen, it lets the caller hang up.
func AnswerProbes(listener net.Listener, isFrozen *atomic.Bool) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			if isFrozen.Load() {
				_, _ = io.Copy(io.Discard, connection)
			}
			_ = connection.Close()
		}()
	}
}

// fallSilent fills the accept queue, so that connects time out. Closing the port would not do: a refusal is an answer.
func (p *kubeletPort) fallSilent() error {
	if err := p.listen(); err != nil {
		return err
	}
	socket, err := p.listener.SyscallConn()
	if err != nil {
		return fmt.Errorf("shrink the accept queue: %w", err)
	}
	var listenErr error
	err = socket.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), 1) })
	if err := errors.Join(err, listenErr); err != nil {
		return fmt.Errorf("shrink the accept queue: %w", err)
	}
	// Two timeouts in a row, because one may be only a busy machine.
	for timeouts := 0; timeouts < 2; {
		filler, err := net.DialTimeout("tcp", p.address, 50*time.Millisecond)
		var failure net.Error
		switch {
		case errors.As(err, &failure) && failure.Timeout():
			timeouts++
		case err != nil:
			return fmt.Errorf("fill the accept queue: %w", err)
		default:
			p.fillers, timeouts = append(p.fillers, filler), 0
		}
	}
	return nil
}

func (p *kubeletPort) listen() error {
	p.close()
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		return fmt.Errorf("open a kubelet port: %w", err)
	}
	p.listener = listener.(*net.TCPListener)
	return nil
}

func (p *kubeletPort) close() {
	if p.listener != nil {
		_ = p.listener.Close()
	}
	for _, filler := range p.fillers {
		_ = filler.Close()
	}
	p.listener, p.fillers = nil, nil
}
