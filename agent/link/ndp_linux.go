package link

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// Offsets into an IPv6 packet that holds a solicitation or an advertisement, and no extension header.
	ip6Length, ip6NextHeader, ip6HopLimit, ip6Source, ip6Destination = 4, 6, 7, 8, 24
	ndpType, ndpCode, ndpFlags, ndpTarget, ndpOptions                = 40, 41, 44, 48, 64

	solicitation, advertisement = 135, 136
	solicitedFlag               = 0x40
	// onLink is the hop limit of a packet that has passed no router.
	onLink = 255
)

// ndpSubject is the target of a solicitation or an advertisement. All other IPv6 packets are refused.
var ndpSubject = []bpf.Instruction{
	bpf.LoadAbsolute{Off: ip6NextHeader, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_ICMPV6, SkipFalse: 3},
	bpf.LoadAbsolute{Off: ndpType, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: solicitation, SkipTrue: 2},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: advertisement, SkipTrue: 1},
	bpf.RetConstant{},
	bpf.LoadAbsolute{Off: ndpOptions - 4, Size: 4},
}

// parseNDP reads no options: the frame's source says who sent it.
func parseNDP(f frame) (message, outcome) {
	p := f.payload
	if len(p) < ndpOptions || p[0]>>4 != 6 || p[ip6NextHeader] != unix.IPPROTO_ICMPV6 || p[ip6HopLimit] != onLink ||
		p[ndpType] != solicitation && p[ndpType] != advertisement || p[ndpCode] != 0 {
		return message{}, malformed
	}
	end := ndpType + int(binary.BigEndian.Uint16(p[ip6Length:]))
	m := message{
		isClaim: p[ndpType] == advertisement, unasked: p[ndpFlags]&solicitedFlag == 0, from: f.peer,
		about: netip.AddrFrom16([16]byte(p[ndpTarget:])), sender: netip.AddrFrom16([16]byte(p[ip6Source:])),
	}
	switch {
	case end < ndpOptions, end > len(p), end%8 != 0, !checksumHolds(p[:end]),
		!m.from.isUnicast(), m.sender.IsMulticast(), m.sender.Is4In6():
		return message{}, malformed
	case m.sender.IsUnspecified():
		return message{}, duplicateProbe
	}
	return m, understood
}

// checksumHolds takes an ICMPv6 packet of even length, with its IPv6 header.
func checksumHolds(p []byte) bool {
	sum := len(p) - ndpType + unix.IPPROTO_ICMPV6
	for i := ip6Source; i < len(p); i += 2 {
		sum += int(binary.BigEndian.Uint16(p[i:]))
	}
	return sum%0xffff == 0
}

func ndpQuestion(own mac, sender, target netip.Addr) (frame, error) {
	group := solicitedNode(target)
	return ndpFrame(multicastMAC(group), sender, group, &ndp.NeighborSolicitation{
		TargetAddress: target, Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: own[:]}},
	})
}

func ndpAnswer(own mac, question message) (frame, error) {
	return ndpFrame(question.from, question.about, question.sender, advertise(own, question.about, true))
}

func ndpAnnouncement(own mac, ip netip.Addr, _ bool) (frame, error) {
	all := netip.IPv6LinkLocalAllNodes()
	return ndpFrame(multicastMAC(all), ip, all, advertise(own, ip, false))
}

// advertise sets Override, without which a neighbour keeps the MAC that it has.
func advertise(own mac, ip netip.Addr, solicited bool) ndp.Message {
	return &ndp.NeighborAdvertisement{
		Solicited: solicited, Override: true, TargetAddress: ip,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: own[:]}},
	}
}

func ndpFrame(to mac, source, destination netip.Addr, m ndp.Message) (frame, error) {
	body, err := ndp.MarshalMessageChecksum(m, source, destination)
	if err != nil {
		return frame{}, err
	}
	p := make([]byte, ndpType, ndpType+len(body))
	p[0], p[ip6NextHeader], p[ip6HopLimit] = 6<<4, unix.IPPROTO_ICMPV6, onLink
	binary.BigEndian.PutUint16(p[ip6Length:], uint16(len(body)))
	copy(p[ip6Source:], source.AsSlice())
	copy(p[ip6Destination:], destination.AsSlice())
	return frame{peer: to, payload: append(p, body...)}, nil
}

func solicitedNode(ip netip.Addr) netip.Addr {
	b := ip.As16()
	return netip.AddrFrom16([16]byte{0: 0xff, 1: 2, 11: 1, 12: 0xff, 13: b[13], 14: b[14], 15: b[15]})
}

func multicastMAC(group netip.Addr) mac {
	b := group.As16()
	return mac{0x33, 0x33, b[12], b[13], b[14], b[15]}
}
