//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// realInterface puts addresses on a network interface of this network namespace.
type realInterface struct {
	index int
	mac   [6]byte
	// packets is a packet socket that only sends.
	packets int
}

func openInterface(name string) (standin.Interface, error) {
	packets, err := syscall.Socket(syscall.AF_PACKET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	return realInterface{packets: packets}.Sibling(name)
}

func (i realInterface) Sibling(name string) (standin.Interface, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("find interface %q: %w", name, err)
	}
	sibling := realInterface{index: link.Attrs().Index, packets: i.packets}
	copy(sibling.mac[:], link.Attrs().HardwareAddr)
	return sibling, nil
}

func (i realInterface) link() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: i.index}}
}

// Add leaves an IPv6 address tentative, and so silent, until duplicate detection has passed.
func (i realInterface) Add(address netip.Addr) error {
	return netlink.AddrReplace(i.link(), hostAddress(address, 0))
}

func (i realInterface) Remove(address netip.Addr) error {
	if err := netlink.AddrDel(i.link(), hostAddress(address, 0)); !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return err
	}
	return nil
}

// Announce spends its tick on an address that failed duplicate detection, by adding it again without.
func (i realInterface) Announce(address netip.Addr) error {
	present, err := netlink.AddrList(i.link(), netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("list the addresses: %w", err)
	}
	found := slices.IndexFunc(present, func(a netlink.Addr) bool { return a.IP.Equal(address.AsSlice()) })
	if found >= 0 && present[found].Flags&syscall.IFA_F_DADFAILED != 0 {
		return errors.Join(i.Remove(address), netlink.AddrReplace(i.link(), hostAddress(address, syscall.IFA_F_NODAD)))
	}
	if found < 0 {
		if err := i.Add(address); err != nil {
			return err
		}
	}
	if address.Is6() {
		return i.advertise(address)
	}
	return i.broadcast(address)
}

// broadcast sends a gratuitous ARP reply.
func (i realInterface) broadcast(address netip.Addr) error {
	mac, ip := i.mac[:], address.AsSlice()
	// Ethernet, IPv4, their address lengths, reply.
	header := []byte{0, 1, 8, 0, 6, 4, 0, 2}
	return syscall.Sendto(i.packets, slices.Concat(header, mac, ip, mac, ip), 0, &syscall.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, syscall.ETH_P_ARP)),
		Ifindex:  i.index,
		Halen:    6,
		Addr:     [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	})
}

// advertise sends an unsolicited neighbour advertisement. Its socket is not kept, since a host may have no IPv6.
func (i realInterface) advertise(address netip.Addr) error {
	socket, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.IPPROTO_ICMPV6)
	if err != nil {
		return fmt.Errorf("open an ICMPv6 socket: %w", err)
	}
	defer func() { _ = syscall.Close(socket) }()
	// Neighbours discard any other hop limit.
	if err := syscall.SetsockoptInt(socket, syscall.IPPROTO_IPV6, syscall.IPV6_MULTICAST_HOPS, 255); err != nil {
		return fmt.Errorf("set the hop limit: %w", err)
	}
	// Type, code, a checksum that the kernel fills in, and the flag Override.
	header := []byte{136, 0, 0, 0, 0x20, 0, 0, 0}
	linkLayerOption := append([]byte{2, 1}, i.mac[:]...)
	return syscall.Sendto(socket, slices.Concat(header, address.AsSlice(), linkLayerOption), 0, &syscall.SockaddrInet6{
		Addr:   netip.IPv6LinkLocalAllNodes().As16(),
		ZoneId: uint32(i.index),
	})
}

func hostAddress(address netip.Addr, flags int) *netlink.Addr {
	mask := net.CIDRMask(address.BitLen(), address.BitLen())
	return &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: mask}, Flags: flags}
}
