//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
)

// realInterface puts addresses on a network interface of this network namespace.
type realInterface struct {
	link netlink.Link
	// packets is a packet socket that only sends.
	packets int
}

func openInterface(name string) (*realInterface, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("find vip_interface %q: %w", name, err)
	}
	packets, err := syscall.Socket(syscall.AF_PACKET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	return &realInterface{link, packets}, nil
}

func (i *realInterface) Add(address netip.Addr) error {
	return netlink.AddrReplace(i.link, hostAddress(address))
}

func (i *realInterface) Remove(address netip.Addr) error {
	return netlink.AddrDel(i.link, hostAddress(address))
}

// Announce broadcasts a gratuitous ARP reply.
func (i *realInterface) Announce(address netip.Addr) error {
	if !address.Is4() {
		return fmt.Errorf("the stand-in cannot announce the IPv6 address %s", address)
	}
	mac, ip := []byte(i.link.Attrs().HardwareAddr), address.AsSlice()
	// Ethernet, IPv4, their address lengths, reply.
	header := []byte{0, 1, 8, 0, 6, 4, 0, 2}
	return syscall.Sendto(i.packets, slices.Concat(header, mac, ip, mac, ip), 0, &syscall.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, syscall.ETH_P_ARP)),
		Ifindex:  i.link.Attrs().Index,
		Halen:    6,
		Addr:     [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	})
}

func hostAddress(address netip.Addr) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}}
}
