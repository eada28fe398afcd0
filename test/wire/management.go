//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// addManagementLink routes the traffic between the node and the control plane over a veth of its own, until that is
// deleted. It has no addresses, so open connections go on.
func (n *node) addManagementLink() (netlink.Link, error) {
	const name = "management"
	nearMAC, farMAC := net.HardwareAddr{2, 0, 0, 0, 1, 1}, net.HardwareAddr{2, 0, 0, 0, 1, 2}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.HardwareAddr = name, nearMAC
	veth := netlink.NewVeth(attributes)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = name, farMAC, netlink.NsFd(n.namespace)
	if err := netlink.LinkAdd(veth); err != nil {
		return nil, fmt.Errorf("add a management link: %w", err)
	}
	return veth, errors.Join(
		routeOver(name, n.address, farMAC),
		n.inside(func() error { return routeOver(name, controlPlaneAddress, nearMAC) }),
	)
}

// routeOver sends all for one address out of an interface of the calling thread's namespace, without ARP.
func routeOver(name string, address netip.Addr, mac net.HardwareAddr) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	index, only := link.Attrs().Index, ipNet(netip.PrefixFrom(address, address.BitLen()))
	return errors.Join(
		netlink.LinkSetUp(link),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, IP: only.IP, HardwareAddr: mac, State: netlink.NUD_PERMANENT}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: only, Scope: netlink.SCOPE_LINK}),
	)
}
