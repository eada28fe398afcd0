package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/clusters"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/nodegroups"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// replacedKey, in a server's metadata, has the attempt for which Magnum was asked. Magnum keeps no log of requests.
const replacedKey = "kube-vip-balancer-replacement"

// replace resizes the server's node group to the size that it has, without that server.
func (p *Provider) replace(ctx context.Context, s server, attempt provider.Attempt) (string, error) {
	if s.Metadata[replacedKey] == attempt.Started {
		return "the replacement of server " + s.ID + " has been requested already", nil
	}
	group, err := p.groupToResize(ctx, s)
	if err != nil {
		return "", err
	}
	p.reportReplacement(ctx)
	// Nothing may come between the mark and the request: a marked server counts as requested, and is not tried again.
	if err := s.markReplacement(ctx, attempt.Started); err != nil {
		return "", err
	}
	resize := clusters.ResizeOpts{NodeGroup: group.Name, NodeCount: &group.NodeCount, NodesToRemove: []string{s.ID}}
	err = explain("asking Magnum for a replacement",
		clusters.Resize(ctx, s.cloud.magnum, url.PathEscape(p.cluster), resize).Err)
	if _, refused := errors.AsType[provider.Refusal](err); refused {
		err = errors.Join(err, s.markReplacement(ctx, "refused"))
	}
	return fmt.Sprintf("replacement of server %s in the node group %s", s.ID, group.Name), err
}

// reportReplacement gives up soon, since a report must not hold up the cure. The regular reports log any error.
func (p *Provider) reportReplacement(ctx context.Context) {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = p.Report(ctx, func(context.Context) map[string]string { return provider.WhileReplacing() })
}

// markReplacement skips a server in ERROR, whose metadata Nova will not change. Then only the cluster's status keeps a
// request from being sent twice, and a second would name the same server.
func (s server) markReplacement(ctx context.Context, value string) error {
	if s.Status == "ERROR" {
		return nil
	}
	err := servers.UpdateMetadata(ctx, s.cloud.nova, s.ID, servers.MetadataOpts{replacedKey: value}).Err
	return explain("marking server "+s.ID, err)
}

// groupToResize returns the server's node group, if the server may be replaced now.
func (p *Provider) groupToResize(ctx context.Context, s server) (*nodegroups.NodeGroup, error) {
	if err := s.inSomebodysHands(); err != nil {
		return nil, err
	}
	cluster, err := p.getCluster(ctx, s.cloud.magnum)
	if err != nil {
		return nil, err
	}
	// Magnum would take the request. But what made its last update fail, such as a quota, could cost each sick node its
	// server and bring no new one.
	if !isComplete(cluster) {
		return nil, provider.Refuse("no server is replaced until an update of the cluster is complete, and %s",
			describeStatus(cluster))
	}
	return p.groupOf(ctx, s)
}

// Follow finds the replacements that Magnum accepted and Heat failed. Each began on a complete cluster, so a failure
// is its own. Only the node's checks can tell whether a reboot helped.
func (p *Provider) Follow(ctx context.Context, _ provider.Wanted, replacements []provider.Attempt,
) (provider.Outcomes, error) {
	if len(replacements) == 0 {
		return nil, nil
	}
	_, cluster, err := p.readCluster(ctx)
	if cluster == nil || !hasFailed(cluster) {
		return nil, err
	}
	outcomes := provider.Outcomes{}
	for _, attempt := range replacements {
		outcomes[attempt] = decide.Outcome{Message: "After the request for a replacement, " + describeStatus(cluster) + "."}
	}
	return outcomes, nil
}

// groupOf goes by the addresses that Nova has for the server, since a kubelet can report any.
func (p *Provider) groupOf(ctx context.Context, s server) (*nodegroups.NodeGroup, error) {
	var networks map[string][]servers.Address
	var groups []nodegroups.NodeGroup
	text, _ := json.Marshal(s.Addresses) // it has come from JSON
	page, err := nodegroups.List(s.cloud.magnum, url.PathEscape(p.cluster), nil).AllPages(ctx)
	err = cmp.Or(err, json.Unmarshal(text, &networks))
	if err == nil {
		groups, err = nodegroups.ExtractNodeGroups(page)
	}
	addresses := slices.Concat(slices.Collect(maps.Values(networks))...)
	for i := 0; i < len(groups) && err == nil; i++ {
		var group *nodegroups.NodeGroup
		group, err = nodegroups.Get(ctx, s.cloud.magnum, url.PathEscape(p.cluster), groups[i].UUID).Extract()
		isInGroup := func(a servers.Address) bool { return slices.Contains(group.NodeAddresses, a.Address) }
		if err == nil && group.Role != "master" && slices.ContainsFunc(addresses, isInGroup) {
			return group, nil
		}
	}
	return nil, cmp.Or(explain("reading the node groups", err),
		provider.Refuse("no group of workers in Magnum has an address of server %s", s.ID))
}
