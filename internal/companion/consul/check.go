package consul

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/probe"
)

const (
	defaultInterval, shortestInterval = 10 * time.Second, time.Second
	defaultTimeout, shortestTimeout   = 10 * time.Second, time.Millisecond
)

// check is a group's CHECK_HTTP and CHECK_TCP. Consul does not run checks that come through its catalog.
type check struct {
	pod               types.UID
	address           netip.AddrPort
	path              string
	tcp               bool
	interval, timeout time.Duration
}

func (c check) runs() bool { return c.path != "" || c.tcp }

// readCheck returns a check that has yet to be given its pod and address.
func readCheck(g group, p problems) check {
	c := check{
		interval: g.duration(checkInterval, defaultInterval, shortestInterval, p),
		timeout:  g.duration(checkTimeout, defaultTimeout, shortestTimeout, p),
	}
	if text := g.values[checkHTTP]; text != "" {
		target, err := probe.ParsePath(text)
		if before, _, isURL := strings.Cut(text, "://"); err != nil || isURL && !strings.ContainsAny(before, "/?") {
			p.malformed("%s must be a path, such as /health, and is not run", g.key(checkHTTP))
		} else {
			c.path = target.RequestURI()
		}
	}
	if text := g.values[checkTCP]; text != "" {
		on, err := strconv.ParseBool(strings.ToLower(text))
		c.tcp = on || err != nil
		if err != nil {
			p.malformed("%s should be true or false: only the pod's own address and port are checked", g.key(checkTCP))
		}
	}
	for _, attribute := range []string{checkCommand, checkScript, checkTTL} {
		if g.values[attribute] != "" {
			p.add(reasonCheckNotRun, "%s is never run, and the pod's readiness stands in for it", g.key(attribute))
		}
	}
	return c
}

func (g group) duration(attribute string, usual, shortest time.Duration, p problems) time.Duration {
	text := g.values[attribute]
	if text == "" {
		return usual
	}
	value, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || value < shortest {
		p.malformed("%s: %q is not a duration of at least %s, such as 5s, so %s is used",
			g.key(attribute), text, shortest, usual)
		return usual
	}
	return value
}

// table returns what the tag "checks" says. A command is not passed on, lest a reader of the catalog run it.
func (c check) table(g group) map[string]string {
	table := map[string]string{"ttl": g.values[checkTTL]}
	if c.path != "" {
		table["http"] = "http://" + c.address.String() + c.path
	}
	if c.tcp {
		table["tcp"] = c.address.String()
	}
	if c.runs() {
		table["interval"] = c.interval.String()
	}
	if c.runs() && g.values[checkTimeout] != "" {
		table["timeout"] = c.timeout.String()
	}
	maps.DeleteFunc(table, func(_, value string) bool { return value == "" })
	return table
}

// run judges as Consul would. The output has nothing of the reply's body, and nothing that differs between two
// runs with the same outcome, which would cost a write each.
func (c check) run(ctx context.Context) health {
	if c.path == "" {
		if probe.TCP(ctx, c.address, c.timeout) != nil {
			return critical("The TCP check could not connect.")
		}
		return passing("The TCP check connected.")
	}
	status, err := probe.HTTP{Address: c.address, Path: c.path, Timeout: c.timeout}.Get(ctx)
	output := fmt.Sprintf("The HTTP check got status %d.", status)
	switch {
	case err != nil:
		return critical("The HTTP check got no reply.")
	case status == http.StatusTooManyRequests:
		return health{api.HealthWarning, output}
	case status/100 != 2:
		return critical(output)
	}
	return passing(output)
}
