package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/probe"
)

const (
	typeCondition            = "NodeCondition"
	typeEndpoint             = "Endpoint"
	defaultUnhealthyDuration = 5 * time.Minute
)

// Checks are those of one role.
type Checks struct {
	Conditions []Condition
	Endpoints  []Endpoint
}

// Condition checks Node conditions.
type Condition struct {
	Types             []string      `key:"types"`
	OKValues          []string      `key:"ok-values"`
	ErrorValues       []string      `key:"error-values"`
	UnhealthyDuration time.Duration `key:"unhealthy-duration"`
}

// Endpoint checks paths of one port.
type Endpoint struct {
	Protocol          string        `key:"protocol"`
	Port              int           `key:"port"`
	Paths             []string      `key:"endpoints"`
	OKCodes           []int         `key:"ok-codes"`
	UnhealthyDuration time.Duration `key:"unhealthy-duration"`
	Timeout           time.Duration `key:"timeout"`
	RequireToken      bool          `key:"require-token"`
	Token             string        `key:"token"`
	TokenFile         string        `key:"token-file"`
	CAFile            string        `key:"ca-file"`
	ServerName        string        `key:"server-name"`
	// UnhealthyAnnotation is accepted and has no effect: the time is in the healer's own annotation.
	UnhealthyAnnotation string `key:"unhealthy-annotation"`
}

type checkEntry struct {
	Type   string         `key:"type"`
	Params map[string]any `key:"params"`
}

func (f *faults) readChecks(key string, entries []checkEntry) (checks Checks) {
	for i, entry := range entries {
		key := fmt.Sprintf("%s[%d].", key, i)
		switch {
		case strings.EqualFold(entry.Type, typeCondition):
			checks.Conditions = append(checks.Conditions, f.readCondition(key+"params.", entry.Params))
		case strings.EqualFold(entry.Type, typeEndpoint):
			checks.Endpoints = append(checks.Endpoints, f.readEndpoint(key+"params.", entry.Params))
		default:
			f.add(key+"type", "unknown check type %q; use %s or %s", entry.Type, typeCondition, typeEndpoint)
		}
	}
	return checks
}

func (f *faults) readCondition(prefix string, params map[string]any) Condition {
	c := Condition{UnhealthyDuration: defaultUnhealthyDuration}
	f.decode(prefix, params, &c)
	c.Types, c.OKValues = listOr(c.Types, "Ready"), listOr(c.OKValues, "True")
	for _, name := range c.Types {
		// An absent condition is healthy, so such a name would check nothing.
		f.require(name != "" && !strings.ContainsAny(name, " ,;"), prefix+"types",
			"%q is not the name of one condition", name)
	}
	f.readStatuses(prefix+"ok-values", c.OKValues)
	f.readStatuses(prefix+"error-values", c.ErrorValues)
	return c
}

func (f *faults) readStatuses(key string, values []string) {
	statuses := []string{"True", "False", "Unknown"}
	for i, value := range values {
		if at := slices.IndexFunc(statuses, func(status string) bool { return strings.EqualFold(status, value) }); at >= 0 {
			values[i] = statuses[at]
		} else {
			f.add(key, "%q is not True, False or Unknown", value)
		}
	}
}

func (f *faults) readEndpoint(prefix string, params map[string]any) Endpoint {
	e := Endpoint{Protocol: "https", Port: 6443, UnhealthyDuration: defaultUnhealthyDuration, Timeout: 5 * time.Second}
	f.decode(prefix, params, &e)
	e.Protocol, e.Paths, e.OKCodes = strings.ToLower(e.Protocol), listOr(e.Paths, "/healthz"), listOr(e.OKCodes, 200)
	f.require(e.Protocol == "https" || e.Protocol == "http", prefix+"protocol", "%q is neither http nor https", e.Protocol)
	f.require(e.Port > 0 && e.Port <= math.MaxUint16, prefix+"port", "%d is not a port", e.Port)
	f.require(e.Timeout > 0, prefix+"timeout", "must be more than 0s")
	f.require(!e.RequireToken || e.Protocol != "http", prefix+"require-token",
		"%v; use protocol https", probe.ErrUnverifiedToken)
	f.require(e.CAFile+e.ServerName == "" || e.Protocol != "http", prefix+"protocol", "ca-file and server-name need https")
	f.require(!strings.ContainsFunc(e.Token, unicode.IsSpace), prefix+"token",
		"has white space inside; give the token alone")
	f.require(e.Token == "" || e.TokenFile == "", prefix+"token-file", "excludes token")
	for _, code := range e.OKCodes {
		f.require(code >= 200 && code < 600, prefix+"ok-codes", "%d is not an HTTP status", code)
	}
	for i, path := range e.Paths {
		e.Paths[i] = "/" + strings.TrimLeft(path, "/")
		if target, err := probe.ParsePath(path); err != nil {
			f.add(prefix+"endpoints", "%v", err)
		} else {
			f.require(path != "" && !strings.Contains(target.Path, "://"), prefix+"endpoints",
				"%q is not a path; the host is always the node", path)
		}
	}
	return e
}

// keepOwnTokenFromWorkers guards the healer's own token. Root on a worker could cordon and drain every node with it.
func (f *faults) keepOwnTokenFromWorkers(workers Checks) {
	for _, e := range workers.Endpoints {
		f.require(!e.RequireToken || e.Token != "" || e.TokenFile != "", "healthcheck.worker",
			"the check of port %d would send the healer's own token to every worker; give it a token or a token-file", e.Port)
	}
}

func listOr[T any](list []T, fallback T) []T {
	if len(list) == 0 {
		return []T{fallback}
	}
	return list
}
