//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const restWindow = 20 * time.Second

// A container is one of the product's, seen from outside its node.
type container struct{ name, node, proc string }

func productContainers(t *testing.T) []container {
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	require.NoError(t, err)
	var containers []container
	for _, path := range commands {
		// A process may have ended since the listing.
		command, _ := os.ReadFile(path)
		if args := strings.Split(string(command), "\x00"); strings.HasPrefix(args[0], "/kube-vip-balancer") {
			c := container{name: args[1], proc: filepath.Dir(path)}
			if args[0] == "/"+operator.AgentName {
				c.name = "agent"
			}
			c.node = find(t, `/(node-\d+)/`, c.read(t, "cgroup"))
			containers = append(containers, c)
		}
	}
	return containers
}

func (c container) read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(c.proc, name))
	require.NoError(t, err)
	return string(text)
}

func (c container) cpu(t *testing.T) time.Duration {
	const tick = 10 * time.Millisecond
	_, rest, _ := strings.Cut(c.read(t, "stat"), ") ")
	fields := strings.Fields(rest)
	user, system := number(t, fields[11]), number(t, fields[12])
	return time.Duration(user+system) * tick
}

func (c container) mebibytes(t *testing.T, field string) float64 {
	return float64(number(t, find(t, field+`:\s+(\d+) kB`, c.read(t, "status")))) / 1024
}

func number(t *testing.T, text string) int {
	value, err := strconv.Atoi(text)
	require.NoError(t, err)
	return value
}

func (c *cluster) testContainers(t *testing.T) {
	containers := productContainers(t)
	want := 4
	if c.agents {
		want += len(c.nodes)
	}
	require.Len(t, containers, want)
	for _, container := range containers {
		user, capabilities := "65532", 0
		if container.name == "agent" {
			user, capabilities = "0", 1<<unix.CAP_NET_ADMIN|1<<unix.CAP_NET_RAW
		}
		status := container.read(t, "status")
		require.Equal(t, user, find(t, `Uid:\s+(\d+)`, status))
		require.Equal(t, fmt.Sprintf("%016x", capabilities), find(t, `CapEff:\s+(\w+)`, status))
		require.NoFileExists(t, filepath.Join(container.proc, "root/bin/sh"))
		require.FileExists(t, filepath.Join(container.proc, "root", publicCAs))
		require.Contains(t, operator.Run(t, filepath.Join(container.proc, "exe"), "--version"), stampedVersion)
	}
	c.logUsage(t, containers)
}

func (c *cluster) logUsage(t *testing.T, containers []container) {
	before := map[container]time.Duration{}
	for _, container := range containers {
		before[container] = container.cpu(t)
	}
	require.NoError(t, bed.Sleep(t.Context(), restWindow))
	t.Logf("At rest for %s, with %d VIPs and the active balancer on %s:", restWindow, len(c.nodes), c.leaderNode(t).name)
	for _, container := range containers {
		millicores := 1000 * float64(container.cpu(t)-before[container]) / float64(restWindow)
		t.Logf("%-11s on %s: %4.1f MiB resident, of which %4.1f MiB not file-backed; %4.1f millicores", container.name,
			container.node,
			container.mebibytes(t, "VmRSS"), container.mebibytes(t, "RssAnon"), millicores)
	}
}
