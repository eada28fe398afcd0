// Package openstack reboots a node's server through Nova, or has Magnum replace it, if Magnum allows healing.
// It also tells Magnum the cluster's health.
package openstack

import (
	"bytes"
	"context"
	"errors"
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
	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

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
	// reporting keeps a report that was worked out before a replacement from being sent after it.
	// It is a semaphore so that the wait for it ends with the context.
	reporting *semaphore.Weighted
}

var providerID = regexp.MustCompile(`^openstack://[^/]*/([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$`)

// server is a node's server, and what has been done to it, newest first.
type server struct {
	*servers.Server
	cloud   *services
	actions []instanceactions.InstanceAction
	// now is by the cloud's clock, which is not ours.
	now time.Time
}

func (p *Provider) serverOf(ctx context.Context, node *corev1.Node) (s server, err error) {
	match := providerID.FindStringSubmatch(node.Spec.ProviderID)
	if match == nil {
		return s, provider.Refuse("spec.providerID %q names no OpenStack server", node.Spec.ProviderID)
	}
	s.cloud, err = p.connect(ctx)
	if err != nil {
		return s, err
	}
	reply := servers.Get(ctx, s.cloud.nova, match[1])
	var page pagination.Page
	s.Server, err = reply.Extract()
	if err == nil {
		s.now = s.cloud.timeOf(reply.Header)
		page, err = instanceactions.List(s.cloud.nova, s.ID, nil).AllPages(ctx)
	}
	if err == nil {
		s.actions, err = instanceactions.ExtractInstanceActions(page)
	}
	return s, explain("reading server "+match[1], err)
}

// timeOf returns when an answer was sent. uWSGI sends no Date, and then Keystone's clock stands for Nova's.
func (s *services) timeOf(answer http.Header) time.Time {
	if date, err := http.ParseTime(answer.Get("Date")); err == nil {
		return date
	}
	return time.Now().Add(s.clockAhead)
}

// explain makes a Refusal of an answer which says that nothing was done.
func explain(doing string, err error) error {
	if answer, is := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err); is && answer.Actual/100 == 4 {
		return provider.Refuse("%s: the answer is %d %s", doing, answer.Actual, bytes.TrimSpace(answer.Body))
	} else if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}

// Permits implements provider.Provider.
func (p *Provider) Permits(ctx context.Context, node *corev1.Node, replace bool) error {
	s, err := p.serverOf(ctx, node)
	if err != nil {
		return err
	}
	if replace {
		_, err := p.groupToResize(ctx, s)
		return err
	}
	return s.inSomebodysHands()
}

func (s server) inSomebodysHands() error {
	switch stop := s.latest("stop"); {
	case ptr.Deref(s.Locked, false):
		return provider.Refuse("server %s is locked", s.ID)
	// A reboot that hangs is a fault of the server, for the next attempt to cure.
	case s.TaskState != "" && !strings.HasPrefix(s.TaskState, "reboot"):
		return provider.Refuse("server %s is in the task %s", s.ID, s.TaskState)
	// Nova records a stop without a user when it finds that a server has gone down.
	case s.Status == "SHUTOFF" && stop.UserID != "":
		return provider.Refuse("server %s was stopped by the user %s", s.ID, stop.UserID)
	case !slices.Contains([]string{"ACTIVE", "ERROR", "SHUTOFF", "REBOOT", "HARD_REBOOT"}, s.Status):
		return provider.Refuse("server %s is %s", s.ID, s.Status)
	}
	return nil
}

func (s server) latest(action string) (found instanceactions.InstanceAction) {
	for _, each := range s.actions {
		if each.Action == action && each.StartTime.After(found.StartTime) {
			found = each
		}
	}
	return found
}

// Repair reboots softly the first time, and hard after that, unless a replacement is asked for.
func (p *Provider) Repair(ctx context.Context, node *corev1.Node, request provider.Request) (string, error) {
	s, err := p.serverOf(ctx, node)
	if err != nil {
		return "", err
	}
	if request.Replace {
		return p.replace(ctx, s, provider.AttemptOf(node.Name, request.Started))
	}
	// This finds a request whose reply was lost, or whose sender died.
	if request.Again && s.now.Sub(s.latest("reboot").StartTime) <= time.Since(request.Started) {
		return "server " + s.ID + " has been rebooted already", nil
	}
	if err := s.inSomebodysHands(); err != nil {
		return "", err
	}
	// Nova refuses every reboot until this one ends, which may be never. It stands for the attempt, so that the next
	// attempt comes, or the healer gives up.
	if s.TaskState == "reboot_pending_hard" || s.TaskState == "reboot_started_hard" {
		return "server " + s.ID + " is still in a hard reboot, and Nova takes no other", nil
	}
	method := servers.SoftReboot
	if request.Number > 1 || s.Status != "ACTIVE" {
		method = servers.HardReboot
	}
	err = servers.Reboot(ctx, s.cloud.nova, s.ID, servers.RebootOpts{Type: method}).ExtractErr()
	return strings.ToLower(string(method)) + " reboot of server " + s.ID, explain("rebooting server "+s.ID, err)
}
