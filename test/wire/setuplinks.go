//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// newMAC returns a hardware address that the prober takes for the node's.
func (s *site) newMAC(n *node) net.HardwareAddr {
	mac := net.HardwareAddr{2, 0, 0, 2, byte(s.number), n.address.As4()[3]}
	s.prober.recognise(mac, n.name)
	return mac
}

func (n *node) prefix() netip.Prefix { return netip.PrefixFrom(n.address, 32-hostBits) }

// secondNICs plugs each node into the segment once more. They are macvlans, since a veth would pass for a pod's.
func secondNICs(withAddress bool) siteScript {
	return func(_ context.Context, s *site) error {
		bridge, err := netlink.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		return s.eachNode(func(n *node) error {
			attributes := netlink.NewLinkAttrs()
			attributes.Name, attributes.HardwareAddr = "eth1", s.newMAC(n)
			attributes.ParentIndex, attributes.Namespace = bridge.Attrs().Index, netlink.NsFd(n.namespace)
			if err := netlink.LinkAdd(&netlink.Macvlan{LinkAttrs: attributes, Mode: netlink.MACVLAN_MODE_BRIDGE}); err != nil {
				return fmt.Errorf("add a NIC to %s: %w", n.name, err)
			}
			commands := "link set eth1 up"
			if withAddress {
				commands += fmt.Sprintf("\naddress add 10.77.2.%d/%d dev eth1", n.address.As4()[3], n.prefix().Bits())
			}
			return s.change(n.host, commands, "link delete eth1")
		})
	}
}

func (n *node) bridgeCommands() string {
	return fmt.Sprintf("link add br0 address %s up type bridge\nlink set %s master br0\naddress add %s dev br0",
		n.link.HardwareAddr, hostInterface, n.prefix())
}

// bridged moves each node's address to a bridge, as on a host of virtual machines.
func bridged(ctx context.Context, s *site) error {
	return errors.Join(kubeVIPHas("vip_interface", "br0")(ctx, s), s.eachNode(func(n *node) error {
		own := fmt.Sprintf("%s dev %s", n.prefix(), hostInterface)
		return s.change(n.host, n.bridgeCommands()+"\naddress delete "+own, "link delete br0\naddress add "+own)
	}))
}

// networkRestarts makes the standby's bridge anew, and so ends every socket and hook that was on it.
func networkRestarts(ctx context.Context, s *site) error {
	if err := s.nodes[n2].ip("link delete br0\n" + s.nodes[n2].bridgeCommands()); err != nil {
		return err
	}
	return s.awaitRestOnN3(ctx)
}

// namedUnalike gives each node's interface another name. The real kube-vip finds n3's by the default route.
func namedUnalike(_ context.Context, s *site) (err error) {
	const rename = "link set %[1]s down\nlink set %[1]s name %[2]s\nlink set %[2]s up"
	for node, name := range map[string]string{n2: "ens18", n3: "enp3s0"} {
		n := s.nodes[node]
		n.kubeVIPSpec.Env["vip_interface"] = name
		do, undo := fmt.Sprintf(rename, hostInterface, name), fmt.Sprintf(rename, name, hostInterface)
		err = errors.Join(err, s.change(n.host, do, undo))
	}
	if !s.opts.kubeVIP.standIn {
		s.nodes[n3].kubeVIPSpec.Env["vip_interface"] = ""
	}
	return errors.Join(err, s.routeByDefault(s.nodes[n3], clientAddress))
}

func (s *site) routeByDefault(n *node, gateway netip.Addr) error {
	return s.change(n.host, "route add default via "+gateway.String(), "route delete default")
}

// macChanges gives the holder another hardware address, as a bridge gets when a port leaves. It waits until the
// agent's announcements are further apart than a connection survives, and moves the VIPs only once that has shown.
func macChanges(ctx context.Context, s *site) error {
	const backedOff = 7 * time.Second
	if err := bed.Sleep(ctx, backedOff); err != nil {
		return err
	}
	n, set := s.nodes[n3], "link set "+hostInterface+" address "
	s.startMeasuring()
	err := s.change(n.host, set+s.newMAC(n).String(), set+n.link.HardwareAddr.String())
	if err := errors.Join(err, s.sleepUntil(ctx, echoTimeout+answerTimeout), s.setPriorities(ctx, n2First)); err != nil {
		return err
	}
	return s.finishMeasuring(ctx, ending{right: n2})
}

// ownSubnet takes the VIPs out of the nodes' subnet, and has the client ask from within theirs. kube-vip adds them
// with that subnet's length, which gives its node a route to the client.
func ownSubnet(ctx context.Context, s *site) error {
	const trialBits = 22
	asker := fmt.Sprintf("%s/%d dev %s", vipAddress(s.number, firstSpare+1), trialBits, hostInterface)
	length := fmt.Sprint(trialBits)
	if s.opts.kubeVIP.versionIn("v0.0.0", "v0.9.0") {
		length = "/" + length
	}
	const swap = "address add %[1]s dev %[3]s\naddress delete %[2]s dev %[3]s"
	return errors.Join(
		withoutLocalRoute(ctx, s), kubeVIPHas("vip_subnet", length)(ctx, s),
		s.change(s.client, "address add "+asker, "address delete "+asker),
		s.eachNode(func(n *node) error {
			narrow := netip.PrefixFrom(n.address, vipRange.Bits())
			return s.change(n.host,
				fmt.Sprintf(swap, narrow, n.prefix(), hostInterface), fmt.Sprintf(swap, n.prefix(), narrow, hostInterface))
		}))
}

// clientIsGateway makes the client the router of both subnets.
func clientIsGateway(_ context.Context, s *site) error {
	return s.eachNode(func(n *node) error { return s.routeByDefault(n, clientAddress) })
}

// staysServed is for VIPs that only the node on which kube-vip has them can serve, whatever their priority says.
func staysServed(ctx context.Context, s *site) error {
	if err := errors.Join(servicesCreated(ctx, s), s.awaitServedBy(ctx, nodeNames...)); err != nil {
		return err
	}
	s.startMeasuring()
	return s.finishMeasuring(ctx, ending{unsteered: nodeNames})
}

// underIPVS puts every VIP on every node, as kube-proxy does in that mode once it is in a Service's status.
func underIPVS(_ context.Context, s *site) error {
	commands := "link add kube-ipvs0 arp off type bridge"
	for _, vip := range s.vips {
		commands += fmt.Sprintf("\naddress add %s dev kube-ipvs0", vip)
	}
	return s.eachNode(func(n *node) error { return s.change(n.host, commands, "link delete kube-ipvs0") })
}

// firewallsReload follows a move, so that there are rules that keep connections as well as fences. Each node flushes
// its ruleset, and loads the suite's own tables again.
func firewallsReload(ctx context.Context, s *site) error {
	s.startMeasuring()
	if err := errors.Join(s.setPriorities(ctx, n2First), s.awaitServedBy(ctx, n2)); err != nil {
		return err
	}
	err := s.eachNode(func(n *node) error {
		return n.inside(func() error {
			script := []byte("flush ruleset\n")
			for _, table := range []string{"proxy", "api"} {
				rules, err := exec.Command("nft", "list", "table", "ip", table).Output()
				if err != nil {
					return fmt.Errorf("list the table %s: %w", table, err)
				}
				script = slices.Concat(script, rules)
			}
			return nft(string(script))
		})
	})
	return errors.Join(err, s.finishMeasuring(ctx, ending{right: n2}))
}
