// Package openstack reboots a node's server through Nova, if Magnum allows it, and tells Magnum the cluster's health.
package openstack

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/instanceactions"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// Provider implements provider.Provider.
type Provider struct {
	cluster   string
	auth      gophercloud.AuthOptions
	endpoints gophercloud.EndpointOpts
	http      http.Client

	mu       sync.Mutex
	services *services
}

var providerID = regexp.MustCompile(`^openstack://[^/]*/([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$`)

// Nova refuses a soft reboot in these states, and accepts a hard one.
var stopped = []string{"ERROR", "PAUSED", "SHUTOFF", "SUSPENDED"}

// Repair reboots softly the first time, and hard after that.
func (p *Provider) Repair(ctx context.Context, node *corev1.Node, request provider.Request) (string, error) {
	match := providerID.FindStringSubmatch(node.Spec.ProviderID)
	if match == nil {
		return "", fmt.Errorf("spec.providerID %q names no OpenStack server", node.Spec.ProviderID)
	}
	id := match[1]
	cloud, err := p.connect(ctx)
	if err != nil {
		return "", err
	}
	if request.Again {
		switch rebooted, err := rebootedSince(ctx, cloud.nova, id, request.Started); {
		case err != nil:
			return "", fmt.Errorf("reading the actions of server %s: %w", id, err)
		case rebooted:
			return "server " + id + " has been rebooted already", nil
		}
	}
	server, err := servers.Get(ctx, cloud.nova, id).Extract()
	if err != nil {
		return "", fmt.Errorf("reading server %s: %w", id, err)
	}
	method := servers.SoftReboot
	if request.Number > 1 || slices.Contains(stopped, server.Status) {
		method = servers.HardReboot
	}
	if err := servers.Reboot(ctx, cloud.nova, id, servers.RebootOpts{Type: method}).ExtractErr(); err != nil {
		return "", fmt.Errorf("rebooting server %s: %w", id, err)
	}
	return strings.ToLower(string(method)) + " reboot of server " + id, nil
}

// rebootedSince finds a request whose reply was lost or whose sender died. It compares ages: Nova's clock is not ours.
func rebootedSince(ctx context.Context, nova *gophercloud.ServiceClient, id string, since time.Time) (bool, error) {
	page, err := instanceactions.List(nova, id, nil).AllPages(ctx)
	if err != nil {
		return false, err
	}
	actions, err := instanceactions.ExtractInstanceActions(page)
	if err != nil {
		return false, err
	}
	novaNow, err := http.ParseTime(page.(instanceactions.InstanceActionPage).Header.Get("Date"))
	if err != nil {
		return false, fmt.Errorf("the reply's Date: %w", err)
	}
	return slices.ContainsFunc(actions, func(action instanceactions.InstanceAction) bool {
		return action.Action == "reboot" && novaNow.Sub(action.StartTime) <= time.Since(since)
	}), nil
}

// Follow has nothing to clean up, and only the node's checks can tell whether a reboot helped.
func (*Provider) Follow(context.Context, provider.Wanted) (provider.Outcomes, error) {
	return nil, nil
}
