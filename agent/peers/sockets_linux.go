package peers

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/arp"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	// longestReply is all that is read of a packet.
	longestReply = 128
	// bufferSize has room for the pings that wait for a dead witness's MAC address, and for a flood of answers.
	bufferSize = 4 << 20
	// mostReads ends a round in a flood. It is more than fit into the buffer.
	mostReads = 1 << 14
)

// sockets serve one interface and one family. They never block, and are read once a round, so that an answer wakes
// nobody. Probes go straight to a peer's MAC address: through the kernel, those to a dead peer would wait for its
// neighbour cache, which notices a return up to a second late.
type sockets struct {
	attachment
	sender sender
	name   string
	// packets has a packet socket for each EtherType. They receive ahead of the node's firewall.
	packets map[uint16]int
	// routed sends to the witnesses, whose MAC addresses only the kernel knows.
	routed int
	all    []int
}

func openSockets(name string, at attachment) (*sockets, error) {
	s := &sockets{
		attachment: at, name: name, packets: map[uint16]int{},
		sender: sender{ip: at.ip, mac: at.mac, id: uint16(rand.Uint32())},
	}
	etherTypes, family, protocol := []uint16{typeIPv6}, unix.AF_INET6, protocolICMP6
	if at.ip.Is4() {
		etherTypes, family, protocol = []uint16{typeIPv4, typeARP}, unix.AF_INET, protocolICMP
	}
	var err error
	s.routed, err = s.open(family, unix.SOCK_RAW, protocol, []bpf.Instruction{bpf.RetConstant{}}, s.socketAddress(at.ip))
	if err == nil {
		err = unix.BindToDevice(s.routed, name)
	}
	for _, etherType := range etherTypes {
		if err == nil {
			filter := replyFilter(etherType, s.sender.id)
			s.packets[etherType], err = s.open(unix.AF_PACKET, unix.SOCK_DGRAM, 0, filter, s.linkAddress(etherType, nil))
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening a socket on %s: %w", name, err), s.close())
	}
	return s, nil
}

func (s *sockets) open(family, kind, protocol int, filter []bpf.Instruction, address unix.Sockaddr) (int, error) {
	assembled, err := bpf.Assemble(filter)
	if err != nil {
		return 0, err
	}
	var program []unix.SockFilter
	for _, i := range assembled {
		program = append(program, unix.SockFilter{Code: i.Op, Jt: i.Jt, Jf: i.Jf, K: i.K})
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, err
	}
	s.all = append(s.all, fd)
	// In a user namespace these are refused, and the usual sizes have to do.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferSize)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize)
	attached := &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	return fd, errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, attached), unix.Bind(fd, address))
}

// replyFilter keeps the node's other traffic in the kernel.
func replyFilter(etherType, id uint16) []bpf.Instruction {
	equals := func(offset, size int, value uint32) []bpf.Instruction {
		return []bpf.Instruction{
			bpf.LoadAbsolute{Off: uint32(offset), Size: size}, bpf.JumpIf{Val: value, SkipTrue: 1}, bpf.RetConstant{},
		}
	}
	accept := []bpf.Instruction{bpf.RetConstant{Val: longestReply}}
	toUs := []bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Val: unix.PACKET_HOST, SkipTrue: 1}, bpf.RetConstant{},
	}
	switch etherType {
	case typeARP:
		return slices.Concat(toUs, equals(6, 2, uint32(arp.OperationReply)), accept)
	case typeIPv4:
		// Our pings have no IP options, so neither have the answers.
		return slices.Concat(equals(9, 1, protocolICMP), toUs, equals(ipv4.HeaderLen+4, 2, uint32(id)), accept)
	default:
		advertisement := []bpf.Instruction{
			bpf.LoadAbsolute{Off: ipv6.HeaderLen, Size: 1},
			bpf.JumpIf{Val: uint32(ipv6.ICMPTypeNeighborAdvertisement), SkipFalse: 1}, accept[0],
		}
		ours := equals(ipv6.HeaderLen+4, 2, uint32(id))
		return slices.Concat(equals(6, 1, protocolICMP6), toUs, advertisement, ours, accept)
	}
}

func (s *sockets) linkAddress(etherType uint16, mac net.HardwareAddr) unix.Sockaddr {
	inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
	address := &unix.SockaddrLinklayer{Protocol: inNetworkOrder, Ifindex: s.index}
	address.Halen = uint8(copy(address.Addr[:], mac))
	return address
}

func (s *sockets) socketAddress(ip netip.Addr) unix.Sockaddr {
	if ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4()}
	}
	return &unix.SockaddrInet6{Addr: ip.As16(), ZoneId: uint32(s.index)}
}

func (s *sockets) ping(ip netip.Addr, mac net.HardwareAddr) error {
	etherType, packet, err := s.sender.ping(ip)
	if err != nil {
		return err
	}
	return unix.Sendto(s.packets[etherType], packet, 0, s.linkAddress(etherType, mac))
}

func (s *sockets) ask(ip netip.Addr, mac net.HardwareAddr) error {
	etherType, packet, err := s.sender.ask(ip, mac)
	if err != nil {
		return err
	}
	return unix.Sendto(s.packets[etherType], packet, 0, s.linkAddress(etherType, mac))
}

func (s *sockets) pingWitness(ip netip.Addr) error {
	message, err := s.sender.echo(ip)
	if err != nil {
		return err
	}
	return unix.Sendto(s.routed, message, 0, s.socketAddress(ip))
}

// drain passes on each reply that has come, with the MAC address that sent it.
func (s *sockets) drain(received func(reply, net.HardwareAddr)) {
	var buffer [longestReply]byte
	for etherType, fd := range s.packets {
		for range mostReads {
			n, from, err := unix.Recvfrom(fd, buffer[:], 0)
			if errors.Is(err, unix.EAGAIN) {
				break
			}
			// Any other error is the one notice that the interface has been down, and packets may wait behind it.
			if source, ok := from.(*unix.SockaddrLinklayer); ok && err == nil {
				if answer, ok := parseReply(etherType, buffer[:n], s.sender.id); ok {
					received(answer, source.Addr[:min(int(source.Halen), len(source.Addr))])
				}
			}
		}
	}
}

// hasCarrier is false too once another interface has taken the name.
func (s *sockets) hasCarrier() bool {
	request, err := unix.NewIfreq(s.name)
	return err == nil &&
		unix.IoctlIfreq(s.routed, unix.SIOCGIFINDEX, request) == nil && int(request.Uint32()) == s.index &&
		unix.IoctlIfreq(s.routed, unix.SIOCGIFFLAGS, request) == nil && request.Uint16()&unix.IFF_RUNNING != 0
}

func (s *sockets) close() (err error) {
	for _, fd := range s.all {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}
