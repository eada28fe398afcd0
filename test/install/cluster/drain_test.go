//go:build linux && cluster

package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

// A session is one TCP connection to a backend, which no retry can replace.
type session struct {
	conn    net.Conn
	replies *bufio.Reader
	backend string
}

func openSession(t *testing.T, n *node) session {
	conn, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", net.JoinHostPort(n.vip(), "80"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := session{conn: conn, replies: bufio.NewReader(conn), backend: n.name}
	_, err = s.ask("/session")
	require.NoError(t, err)
	return s
}

// ask reports whether the backend has had its SIGTERM.
func (s session) ask(path string) (stopping bool, err error) {
	if err := s.conn.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		return false, err
	}
	if _, err := fmt.Fprintf(s.conn, "GET %s HTTP/1.1\r\nHost: backend\r\n\r\n", path); err != nil {
		return false, err
	}
	response, err := http.ReadResponse(s.replies, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	name, err := io.ReadAll(response.Body)
	if err == nil && string(name) != s.backend {
		err = fmt.Errorf("%s answers, want %s", name, s.backend)
	}
	return response.Header.Get("Stopping") != "", err
}

// keepBusy asks without a pause until done passes and the backend is stopping. It fails at the first error.
func (s session) keepBusy(t *testing.T, done func() error) {
	var requests int
	var slowest time.Duration
	operator.Eventually(t, func() error {
		var stopping bool
		for range 20 {
			asked := time.Now()
			var err error
			stopping, err = s.ask("/")
			require.NoError(t, err, "after %d requests", requests)
			requests, slowest = requests+1, max(slowest, time.Since(asked))
			require.NoError(t, bed.Sleep(t.Context(), 10*time.Millisecond))
		}
		if !stopping {
			return errors.New("the backend has not been told to stop")
		}
		return done()
	})
	t.Logf("One connection carried %d requests; the slowest took %s", requests, slowest.Round(time.Millisecond))
}

func (c *cluster) testKubectlDrain(t *testing.T) { c.testDrain(t, "kubectl") }

func (c *cluster) testVIPDrain(t *testing.T) {
	containers := productContainers(t)
	i := slices.IndexFunc(containers, func(c container) bool { return c.name == "balancer" })
	require.NotEqual(t, -1, i)
	// A copy, because the drain may evict that container.
	program := filepath.Join(t.TempDir(), "kubectl-vip")
	operator.Run(t, "cp", filepath.Join(containers[i].proc, "exe"), program)
	c.testDrain(t, program)
}

func (c *cluster) testDrain(t *testing.T, program string) {
	victim := c.nodes[0]
	c.awaitAnnouncers(t)
	drain := func() error {
		_, err := operator.Try(t.Context(), program, "drain", victim.name, "--ignore-daemonsets", "--force", timeout)
		return err
	}
	if c.agents {
		c.drainUnderSession(t, victim, drain)
	} else {
		require.NoError(t, drain())
	}
	c.awaitVIP(t, victim.vip(), c.next(victim))

	operator.Run(t, program, "uncordon", victim.name)
	c.addBackend(t, victim)
	c.awaitProduct(t)
	c.awaitVIPsHome(t)
}

func (c *cluster) drainUnderSession(t *testing.T, victim *node, drain func() error) {
	s := openSession(t, victim)
	drained := make(chan error, 1)
	go func() { drained <- drain() }()
	// By then kube-vip has followed, and the client sends the connection's packets to the next node too.
	s.keepBusy(t, func() error {
		if len(drained) > 0 {
			require.FailNow(t, "the drain ended before the pod", <-drained)
		}
		return c.checkOnlyOn(t, victim.vip(), c.next(victim))
	})
	_, err := s.ask("/exit")
	require.NoError(t, err)
	_, err = s.replies.ReadByte()
	require.ErrorIs(t, err, io.EOF, "the pod should close the connection as it exits")
	require.NoError(t, <-drained)
}
