package peers

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/net/bpf"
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

// descriptors are sockets that are closed together. They never block, and are read once a round, so that an answer
// wakes nobody.
type descriptors struct{ all []int }

func (d *descriptors) open(family, kind, protocol int, filter []bpf.Instruction, address unix.Sockaddr) (int, error) {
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
	d.all = append(d.all, fd)
	// In a user namespace these are refused, and the usual sizes have to do.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferSize)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize)
	attached := &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	return fd, errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, attached), unix.Bind(fd, address))
}

func (d *descriptors) close() (err error) {
	for _, fd := range d.all {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}

// drain passes on each packet that has come to a packet socket, with the MAC address that sent it.
func drain(fd int, received func(packet []byte, from net.HardwareAddr)) {
	var buffer [longestReply]byte
	for range mostReads {
		n, from, err := unix.Recvfrom(fd, buffer[:], 0)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		// Any other error is the one notice that the interface has been down, and packets may wait behind it.
		if source, ok := from.(*unix.SockaddrLinklayer); ok && err == nil {
			received(buffer[:n], source.Addr[:min(int(source.Halen), len(source.Addr))])
		}
	}
}

// isDroppedByInterface reports whether sending failed because the interface's queue is stuck, or its other end is gone.
func isDroppedByInterface(err error) bool { return errors.Is(err, unix.ENOBUFS) }

// fieldEquals is a part of a filter. It refuses a packet unless a field has a value.
func fieldEquals(offset, size int, value uint32) []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: uint32(offset), Size: size}, bpf.JumpIf{Val: value, SkipTrue: 1}, bpf.RetConstant{},
	}
}

// isToThisHost is a part of a filter. It refuses broadcasts, and frames for other hosts.
var isToThisHost = []bpf.Instruction{
	bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Val: unix.PACKET_HOST, SkipTrue: 1}, bpf.RetConstant{},
}

func linkAddress(index int, etherType uint16, mac net.HardwareAddr) unix.Sockaddr {
	inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
	address := &unix.SockaddrLinklayer{Protocol: inNetworkOrder, Ifindex: index}
	address.Halen = uint8(copy(address.Addr[:], mac))
	return address
}

func socketAddress(index int, ip netip.Addr) unix.Sockaddr {
	if ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4()}
	}
	return &unix.SockaddrInet6{Addr: ip.As16(), ZoneId: uint32(index)}
}
