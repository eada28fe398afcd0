//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
)

const (
	// kubeVIPTable is kube-vip's default.
	kubeVIPTable      = 198
	nodesAS, routerAS = 65000, 65001
)

// A routeReader returns the nodes that draw each VIP's traffic.
type routeReader func() (map[netip.Addr][]string, error)

// routeBy puts kube-vip into a routed mode for the trial. Its addresses are on loopback, so only an agent could
// answer ARP.
func (t *trial) routeBy(setting string, read routeReader) {
	for _, n := range t.nodes {
		maps.Copy(n.kubeVIPSpec.Env, map[string]string{"vip_arp": "", "vip_interface": "lo", setting: "true"})
	}
	t.prober.readRoutes(read)
}

// vipRoutes calls use for each route to one VIP in a table of the host.
func (h *host) vipRoutes(table int, use func(netip.Addr, netlink.Route)) error {
	return h.inside(func() error {
		routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
		for errors.Is(err, netlink.ErrDumpInterrupted) {
			routes, err = netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
		}
		for _, route := range routes {
			if route.Dst == nil {
				continue
			}
			if vip, isVIP := asVIP(route.Dst.IP); isVIP {
				use(vip, route)
			}
		}
		return err
	})
}

// useRoutingTables also plays the routing daemon, which leads the client to a node that has the route.
func useRoutingTables(_ context.Context, t *trial) error {
	gateways := map[netip.Addr]string{}
	t.routeBy("vip_routingtable", func() (holders map[netip.Addr][]string, err error) {
		holders = map[netip.Addr][]string{}
		for _, name := range nodeNames {
			err = errors.Join(err, t.nodes[name].vipRoutes(kubeVIPTable, func(vip netip.Addr, _ netlink.Route) {
				holders[vip] = append(holders[vip], name)
			}))
		}
		for _, vip := range t.vips {
			route := &netlink.Route{Dst: ipNet(netip.PrefixFrom(vip, vip.BitLen())), Type: syscall.RTN_BLACKHOLE}
			gateway := ""
			if len(holders[vip]) > 0 {
				gateway = holders[vip][0]
				route.Gw, route.Type = t.nodes[gateway].address.AsSlice(), syscall.RTN_UNICAST
			}
			if gateways[vip] != gateway {
				gateways[vip] = gateway
				err = errors.Join(err, t.client.inside(func() error { return netlink.RouteReplace(route) }))
			}
		}
		return holders, err
	})
	return nil
}

// useBGP makes the client a router that runs BIRD, and takes the next hops of its routes for the holders.
func useBGP(_ context.Context, t *trial) error {
	config := fmt.Appendf(nil, `log stderr all;
		router id %s;
		protocol device {}
		protocol kernel { merge paths on; ipv4 { export all; }; }
	`, clientAddress)
	for name, n := range t.nodes {
		config = fmt.Appendf(config, `protocol bgp %s {
			local as %d; neighbor %s as %d; passive on; ipv4 { import all; export none; };
		}
		`, name, routerAS, n.address, nodesAS)
		maps.Copy(n.kubeVIPSpec.Env, map[string]string{
			"bgp_routerid": n.address.String(), "bgp_as": fmt.Sprint(nodesAS),
			"bgp_peers": fmt.Sprintf("%s:%d::false", clientAddress, routerAS),
		})
	}
	t.routeBy("bgp_enable", func() (map[netip.Addr][]string, error) {
		holders := map[netip.Addr][]string{}
		return holders, t.client.vipRoutes(syscall.RT_TABLE_MAIN, func(vip netip.Addr, route netlink.Route) {
			for name, n := range t.nodes {
				via := func(hop *netlink.NexthopInfo) bool { return hop.Gw.Equal(n.address.AsSlice()) }
				if route.Gw.Equal(n.address.AsSlice()) || slices.ContainsFunc(route.MultiPath, via) {
					holders[vip] = append(holders[vip], name)
				}
			}
		})
	})
	files := filepath.Join(t.bed.Dir, "bird")
	router := t.bed.NewProcess("bird", t.opts.peers.bird, "-f", "-c", files+".conf", "-s", files+".ctl")
	router.BeforeStart, t.cleanUps = t.client.boot, append(t.cleanUps, router.Stop)
	return errors.Join(os.WriteFile(files+".conf", config, 0o600), router.Start())
}
