package bed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Below the ephemeral range, so that no outgoing connection takes the port of a process that is restarting.
const firstPort, portCount = 11000, 21000

var givenPorts sync.Map

// FreeAddress returns a host:port that nothing listens on, and that it has not returned before.
func FreeAddress(host string) (string, error) {
	var err error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		if _, given := givenPorts.LoadOrStore(port, true); given {
			continue
		}
		var listener net.Listener
		listener, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port on %s: %w", host, err)
}
