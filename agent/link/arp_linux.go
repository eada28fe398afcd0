package link

import (
	"net/netip"

	"github.com/mdlayher/arp"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets into an ARP packet for IPv4 over Ethernet.
const arpOperation, arpSender, arpTarget = 6, 14, 24

var broadcast = mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// arpSubject is the sender of a reply, and the target of a request.
var arpSubject = []bpf.Instruction{
	bpf.LoadAbsolute{Off: arpOperation, Size: 2},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(arp.OperationReply), SkipFalse: 2},
	bpf.LoadAbsolute{Off: arpSender, Size: 4},
	bpf.Jump{Skip: 1},
	bpf.LoadAbsolute{Off: arpTarget, Size: 4},
}

func parseARP(f frame) (message, outcome) {
	var p arp.Packet
	if p.UnmarshalBinary(f.payload) != nil || p.ProtocolType != unix.ETH_P_IP || !p.SenderIP.Is4() ||
		len(p.SenderHardwareAddr) != len(mac{}) {
		return message{}, malformed
	}
	m := message{about: p.TargetIP, from: mac(p.SenderHardwareAddr), sender: p.SenderIP}
	switch {
	case !m.from.isUnicast(), p.Operation != arp.OperationRequest && p.Operation != arp.OperationReply:
		return message{}, malformed
	case p.SenderIP.IsUnspecified():
		return message{}, duplicateProbe
	case p.Operation == arp.OperationReply, p.SenderIP == p.TargetIP:
		m.isClaim, m.unasked, m.about = true, p.SenderIP == p.TargetIP, p.SenderIP
	}
	return m, understood
}

func arpQuestion(own mac, sender, target netip.Addr) (frame, error) {
	return arpFrame(broadcast, arp.OperationRequest, own, sender, mac{}, target)
}

func arpAnswer(own mac, question message) (frame, error) {
	return arpFrame(question.from, arp.OperationReply, own, question.about, question.from, question.sender)
}

func arpAnnouncement(own mac, ip netip.Addr, asReply bool) (frame, error) {
	if asReply {
		// Linux takes a reply as gratuitous only if its two hardware addresses are the same.
		return arpFrame(broadcast, arp.OperationReply, own, ip, own, ip)
	}
	return arpQuestion(own, ip, ip)
}

func arpFrame(to mac, op arp.Operation, own mac, sender netip.Addr, targetMAC mac, target netip.Addr) (frame, error) {
	p, err := arp.NewPacket(op, own[:], sender, targetMAC[:], target)
	if err != nil {
		return frame{}, err
	}
	payload, err := p.MarshalBinary()
	return frame{peer: to, payload: payload}, err
}
