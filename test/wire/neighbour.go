//go:build linux

package main

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// A frame is an Ethernet payload, with the address at its other end.
type frame struct {
	etherType uint16
	peer      net.HardwareAddr
	payload   []byte
}

const (
	arpRequest, arpReply = 1, 2
	arpLength            = 28

	neighbourSolicitation, neighbourAdvertisement = 135, 136
	ipv6HeaderLength                              = 40
)

// whoHas asks every host for an address, by ARP or NDP. own is the asker's address in the same family.
func whoHas(target, own netip.Addr, mac net.HardwareAddr) frame {
	if target.Is4() {
		// Ethernet, IPv4, and the lengths of their addresses.
		header := []byte{0, 1, 8, 0, 6, 4, 0, arpRequest}
		payload := slices.Concat(header, mac, own.AsSlice(), make([]byte, 6), target.AsSlice())
		return frame{syscall.ETH_P_ARP, net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, payload}
	}
	// The solicited-node group, so that a host which has not joined it is as deaf here as to a real client.
	group := slices.Concat([]byte{0xff, 2, 11: 1, 0xff}, target.AsSlice()[13:])
	sourceOption := append([]byte{1, 1}, mac...)
	message := slices.Concat([]byte{neighbourSolicitation, 7: 0}, target.AsSlice(), sourceOption)
	length, addresses := byte(len(message)), slices.Concat(own.AsSlice(), group)
	pseudoHeader := slices.Concat(addresses, []byte{3: length, 7: syscall.IPPROTO_ICMPV6})
	binary.BigEndian.PutUint16(message[2:], checksum(slices.Concat(pseudoHeader, message)))
	header := []byte{0x60, 5: length, syscall.IPPROTO_ICMPV6, 255}
	return frame{syscall.ETH_P_IPV6, append([]byte{0x33, 0x33}, group[12:]...), slices.Concat(header, addresses, message)}
}

// answersFor returns the address that an ARP reply or a neighbour advertisement claims.
func (f frame) answersFor() (netip.Addr, bool) {
	p := f.payload
	switch {
	case f.etherType == syscall.ETH_P_ARP && len(p) >= arpLength && p[7] == arpReply:
		return netip.AddrFromSlice(p[14:18])
	case f.etherType == syscall.ETH_P_IPV6 && len(p) >= ipv6HeaderLength+24 &&
		p[6] == syscall.IPPROTO_ICMPV6 && p[ipv6HeaderLength] == neighbourAdvertisement:
		return netip.AddrFromSlice(p[ipv6HeaderLength+8:][:16])
	}
	return netip.Addr{}, false
}

// checksum is the Internet checksum of an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}
