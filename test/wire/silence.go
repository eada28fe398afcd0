//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// nodeDiesWithAPIConnection plays a node that also ran the API server which the surviving balancer was talking to:
// the open connections get no reply and no reset, and new ones reach another server.
func nodeDiesWithAPIConnection(ctx context.Context, t *trial) error {
	return t.whileBalancerUnanswered(func() error { return nodeDies(ctx, t) })
}

// whileBalancerUnanswered silences the open API connections of the balancer that is not on n3.
func (t *trial) whileBalancerUnanswered(do func() error) error {
	survives := func(p *productProcess) bool { return p.isBalancer() && p.node != n3 }
	balancer := t.product[slices.IndexFunc(t.product, survives)]
	address, inside := controlPlaneAddress, func(do func() error) error { return do() }
	if n := t.nodes[balancer.node]; n != nil {
		address, inside = n.address, n.inside
	}
	var ports []string
	err := inside(func() (err error) {
		ports, err = t.portsToAPI(balancer.PID())
		return err
	})
	if err != nil {
		return err
	}
	rules := fmt.Sprintf(`
		chain in { type filter hook input priority 0; ip saddr %[1]s tcp sport { %[2]s } tcp dport %[3]s drop; }
		chain out { type filter hook output priority 0; ip daddr %[1]s tcp dport { %[2]s } tcp sport %[3]s drop; }`,
		address, strings.Join(ports, ", "), t.apiPort)
	return withRules(nft, "ip", rules, do)
}

// portsToAPI returns the local ports of a balancer's connections to the API server, in the calling thread's namespace.
func (c *cluster) portsToAPI(pid int) ([]string, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	files, filesErr := process.FileDescriptorTargets()
	connections, connectionsErr := connectionsTo(c.apiPort)
	if err := errors.Join(filesErr, connectionsErr); err != nil {
		return nil, err
	}
	var ports []string
	for _, connection := range connections {
		if slices.Contains(files, fmt.Sprintf("socket:[%d]", connection.INode)) {
			ports = append(ports, strconv.Itoa(int(connection.ID.SourcePort)))
		}
	}
	if len(ports) == 0 {
		return nil, errors.New("the balancer has no connection to the API server")
	}
	return ports, nil
}
