//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const kubeletPort = 10250

// A node is a host that runs kube-vip and answers the client.
type node struct {
	*host
	kubelet        *bed.Node
	kubeVIP        *bed.Process
	kubeVIPSpec    bed.KubeVIPSpec
	kubeVIPStarted bool
	isCutOff       bool
}

func (c *cluster) addNode(ctx context.Context, name string, address netip.Addr) (*node, error) {
	h, err := addHost(name, address)
	if err != nil {
		return nil, err
	}
	n := &node{host: h, kubeVIPSpec: bed.KubeVIPSpec{
		Version: c.opts.kubeVIP.version,
		Timings: c.opts.timings,
		Env:     map[string]string{"vip_interface": hostInterface},
	}}
	err = h.inside(func() error {
		return errors.Join(imitateKubeProxy(), serveKubeletPort(), c.recorder.watchAddresses(name), c.recorder.answerClient(name))
	})
	if err != nil {
		return nil, err
	}
	if n.kubelet, err = c.bed.AddNode(ctx, bed.NodeSpec{Name: name, Kubelet: netip.AddrPortFrom(address, kubeletPort)}); err != nil {
		return nil, err
	}

	home := filepath.Join(c.bed.Dir, name)
	n.kubeVIP = c.bed.NewProcess("kube-vip-"+name, c.opts.kubeVIP.path, "manager")
	n.kubeVIP.BeforeStart = h.enter
	n.kubeVIP.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	for key, value := range n.kubeVIPSpec.Environment(name) {
		n.kubeVIP.Env = append(n.kubeVIP.Env, key+"="+value)
	}
	return n, bed.WriteKubeconfig(filepath.Join(home, ".kube", "config"), c.bed.Config)
}

// imitateKubeProxy makes the node serve packets for a VIP that it has dropped, but not answer ARP for it.
func imitateKubeProxy() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.RouteAdd(&netlink.Route{
			Dst: ipNet(vipRange), LinkIndex: loopback.Attrs().Index,
			Type: syscall.RTN_LOCAL, Table: syscall.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
		}),
		os.WriteFile("/proc/sys/net/ipv4/conf/all/arp_ignore", []byte("1"), 0o600),
	)
}

func serveKubeletPort() error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: kubeletPort})
	if err != nil {
		return err
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			_ = connection.Close()
		}
	}()
	return nil
}

func (n *node) startKubeVIP(ctx context.Context) error {
	n.kubeVIPStarted = true
	return errors.Join(n.kubelet.AddKubeVIPPod(ctx, n.kubeVIPSpec), n.kubeVIP.Start())
}

// die leaves the Node reading Ready and its pods running, as they do for a while in a real cluster.
func (n *node) die() error {
	return errors.Join(netlink.LinkSetDown(n.cable), n.kubelet.Die(), n.wipe())
}

// cutOff drops its packets to the API server. It stays on the network for clients and probes.
func (n *node) cutOff(apiPort string) error {
	n.isCutOff = true
	n.kubelet.CutOff()
	return n.nft(fmt.Sprintf(`table ip cut {
		chain out { type filter hook output priority 0; ip daddr %[1]s tcp dport %[2]s drop; }
		chain in { type filter hook input priority 0; ip saddr %[1]s tcp sport %[2]s drop; }
	}`, controlPlaneAddress, apiPort))
}

// reset undoes every fault, and leaves the node healthy and without kube-vip.
func (n *node) reset(ctx context.Context) error {
	errs := []error{n.wipe(), netlink.LinkSetUp(n.cable), n.kubelet.DeleteKubeVIPPod(ctx), n.kubelet.Revive(ctx)}
	if n.isCutOff {
		n.isCutOff = false
		errs = append(errs, n.nft("delete table ip cut"))
	}
	return errors.Join(errs...)
}

// wipe kills kube-vip and removes the addresses that it leaves behind.
func (n *node) wipe() error {
	n.kubeVIPStarted = false
	n.kubeVIP.Kill()
	return n.inside(func() error {
		link, err := netlink.LinkByName(hostInterface)
		if err != nil {
			return err
		}
		addresses, err := netlink.AddrList(link, netlink.FAMILY_V4)
		for _, address := range addresses {
			if ipNet(vipRange).Contains(address.IP) {
				err = errors.Join(err, netlink.AddrDel(link, &address))
			}
		}
		return err
	})
}
