//go:build !linux

package link

import (
	"errors"

	"github.com/go-logr/logr"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent"
)

// Network exists only on Linux.
type Network struct{ agent.Network }

// Open fails.
func Open(logr.Logger) (*Network, error) { return nil, errors.New("the agent runs only on Linux") }
