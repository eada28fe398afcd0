package balancer

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	probeTimeout = 500 * time.Millisecond
	// The kernel repeats a lost SYN only after a second, so fresh connections stand in for that.
	probeAttempts = 3
	probeSpacing  = 100 * time.Millisecond
)

// tcpProber opens a connection and closes it again. A refusal is an answer: the machine is there.
type tcpProber struct{}

func (tcpProber) Answer(ctx context.Context, addresses ...string) []bool {
	answers := make([]bool, len(addresses))
	var probes sync.WaitGroup
	for i, address := range addresses {
		probes.Go(func() { answers[i] = address != "" && probe(ctx, address) })
	}
	probes.Wait()
	return answers
}

func probe(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	answered := make(chan struct{}, probeAttempts)
	dial := func() {
		connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
		if err == nil {
			_ = connection.Close()
		}
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			answered <- struct{}{}
		}
	}
	for attempt := range probeAttempts {
		defer time.AfterFunc(time.Duration(attempt)*probeSpacing, dial).Stop()
	}
	select {
	case <-answered:
		return true
	case <-ctx.Done():
		return false
	}
}
