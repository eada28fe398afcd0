package bed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Below the ephemeral range, so that no outgoing connection takes the port of a process that is restarting.
const firstPort, blockCount, blockSize = 11000, 105, 200

// ports come in blocks, each of which belongs to the process that listens on its first port. Suites that run side
// by side would otherwise take each other's ports while nothing listens there.
var ports struct {
	sync.Mutex
	// claims stay open until the process ends.
	claims    []net.Listener
	next, end int
}

// FreeAddress returns a host:port that nothing listens on, and that no running test has been given before.
func FreeAddress(host string) (string, error) {
	ports.Lock()
	defer ports.Unlock()
	var err error
	for range 100 {
		if ports.next == ports.end {
			err = claimBlock(host)
			continue
		}
		var listener net.Listener
		listener, err = listen(host, ports.next)
		ports.next++
		if err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port on %s: %w", host, err)
}

func claimBlock(host string) error {
	first := firstPort + rand.IntN(blockCount)*blockSize
	claim, err := listen(host, first)
	if err != nil {
		return err
	}
	ports.claims = append(ports.claims, claim)
	ports.next, ports.end = first+1, first+blockSize
	return nil
}

func listen(host string, port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
}
