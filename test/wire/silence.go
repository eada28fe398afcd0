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

// nodeDiesWithAPIConnection plays a node that also ran the API server which the balancer was talking to: the open
// connections get no reply and no reset, and new ones reach another server.
func nodeDiesWithAPIConnection(ctx context.Context, t *trial) error {
	ports, err := t.balancerPorts()
	if err != nil {
		return err
	}
	err = nft(fmt.Sprintf(`table ip silence {
		chain in {
			type filter hook input priority 0
			tcp sport { %[1]s } tcp dport %[2]s drop
			tcp dport { %[1]s } tcp sport %[2]s drop
		}
	}`, strings.Join(ports, ", "), t.apiPort))
	if err != nil {
		return err
	}
	return errors.Join(nodeDies(ctx, t), nft("delete table ip silence"))
}

// balancerPorts returns the local ports of the balancer's connections to the API server.
func (c *cluster) balancerPorts() ([]string, error) {
	balancer := c.product[slices.IndexFunc(c.product, (*productProcess).isBalancer)]
	process, err := procfs.NewProc(balancer.PID())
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
