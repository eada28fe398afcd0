package peers

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	tcpHeaderLength        = 20
	tcpSYN, tcpRST, tcpACK = 0x02, 0x04, 0x10
	// These are offsets into a TCP header.
	tcpDestinationAt, tcpSequenceAt, tcpAckAt           = 2, 4, 8
	tcpLengthAt, tcpFlagsAt, tcpWindowAt, tcpChecksumAt = 12, 13, 14, 16
	// tcpWindow is what Linux offers, so that a probe looks like any client.
	tcpWindow = 64240
)

// attempt is the start of a TCP connection that is never completed.
type attempt struct {
	from, to netip.AddrPort
	sequence uint32
}

func (a attempt) syn() (etherType uint16, packet []byte) { return a.packet(tcpSYN, a.sequence) }

// reset ends the attempt before the application learns of it, and frees its entry in the node's conntrack.
func (a attempt) reset() (etherType uint16, packet []byte) { return a.packet(tcpRST, a.sequence+1) }

func (a attempt) packet(flags byte, sequence uint32) (etherType uint16, packet []byte) {
	header := make([]byte, tcpHeaderLength)
	binary.BigEndian.PutUint16(header, a.from.Port())
	binary.BigEndian.PutUint16(header[tcpDestinationAt:], a.to.Port())
	binary.BigEndian.PutUint32(header[tcpSequenceAt:], sequence)
	header[tcpLengthAt], header[tcpFlagsAt] = tcpHeaderLength/4<<4, flags
	binary.BigEndian.PutUint16(header[tcpWindowAt:], tcpWindow)
	// The two families order their pseudo-headers differently, but these come to the same sum.
	protocolAndLength := []byte{0, protocolTCP, 0, tcpHeaderLength}
	pseudoHeader := slices.Concat(a.from.Addr().AsSlice(), a.to.Addr().AsSlice(), protocolAndLength)
	binary.BigEndian.PutUint16(header[tcpChecksumAt:], checksum(append(pseudoHeader, header...)))
	return withIPHeader(a.from.Addr(), a.to.Addr(), protocolTCP, header)
}

// parseSYNAnswer reads a packet that anybody on the link may have sent. It returns the attempt that a SYN-ACK accepts,
// or that a reset refuses.
func parseSYNAnswer(etherType uint16, packet []byte) (answered attempt, accepted, ok bool) {
	var server, client netip.Addr
	var header []byte
	switch {
	case etherType == typeIPv4 && len(packet) >= ipv4.HeaderLen && packet[9] == protocolTCP:
		server, client = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
		header = packet[min(int(packet[0]&0xf)*4, len(packet)):]
	case etherType == typeIPv6 && len(packet) >= ipv6.HeaderLen && packet[6] == protocolTCP:
		server, client = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
		header = packet[ipv6.HeaderLen:]
	}
	if len(header) < tcpHeaderLength {
		return attempt{}, false, false
	}
	answered = attempt{
		from:     netip.AddrPortFrom(client, binary.BigEndian.Uint16(header[tcpDestinationAt:])),
		to:       netip.AddrPortFrom(server, binary.BigEndian.Uint16(header)),
		sequence: binary.BigEndian.Uint32(header[tcpAckAt:]) - 1,
	}
	flags := header[tcpFlagsAt] & (tcpSYN | tcpRST | tcpACK)
	return answered, flags == tcpSYN|tcpACK, flags == tcpSYN|tcpACK || flags == tcpRST|tcpACK
}
