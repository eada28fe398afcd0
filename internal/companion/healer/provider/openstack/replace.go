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

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/clusters"
	"github.com/gophercloud/gophercloud/v2/openstack/containerinfra/v1/nodegroups"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// replacedKey, in a server's metadata, has the attempt for which Magnum was asked. Magnum keeps no log of requests.
const replacedKey = "kube-vip-balancer-replacement"

// replace resizes the server's node group to the size that it has, without that server.
func (p *Provider) replace(ctx context.Context, s server, attempt provider.Attempt) (string, error) {
	if s.Metadata[replacedKey] == attempt.Started {
		return "the replacement of server " + s.ID + " has been requested already", nil
	}
	if err := s.inSomebodysHands(); err != nil {
		return "", err
	}
	group, err := p.groupOf(ctx, s)
	if err != nil {
		return "", err
	}
	mark := func(value string) error {
		err := servers.UpdateMetadata(ctx, s.cloud.nova, s.ID, servers.MetadataOpts{replacedKey: value}).Err
		return explain("marking server "+s.ID, err)
	}
	if err := mark(attempt.Started); err != nil {
		return "", err
	}
	resize := clusters.ResizeOpts{NodeGroup: group.Name, NodeCount: &group.NodeCount, NodesToRemove: []string{s.ID}}
	err = explain("asking Magnum for a replacement",
		clusters.Resize(ctx, s.cloud.magnum, url.PathEscape(p.cluster), resize).Err)
	if _, refused := errors.AsType[provider.Refusal](err); refused {
		err = errors.Join(err, mark("refused"))
	}
	return fmt.Sprintf("replacement of server %s in the node group %s", s.ID, group.Name), err
}

// groupOf goes by the addresses that Nova has for the server, since a kubelet can report any.
func (p *Provider) groupOf(ctx context.Context, s server) (*nodegroups.NodeGroup, error) {
	var networks map[string][]servers.Address
	var groups []nodegroups.NodeGroup
	text, _ := json.Marshal(s.Addresses) // it has come from JSON
	page, err := nodegroups.List(s.cloud.magnum, url.PathEscape(p.cluster), nil).AllPages(ctx)
	if err = cmp.Or(err, json.Unmarshal(text, &networks)); err == nil {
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
