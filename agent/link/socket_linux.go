package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// ownMark lets a frame through every agent's fence. It has none of the bits of kube-proxy (0xc000),
	// Calico (0xffff0000), Cilium (0xffff1f00) or the AWS CNI (0x80).
	ownMark = 0x6b
	// bufferSize holds a burst of one frame for each of a few thousand VIPs.
	bufferSize = 2 << 20
	maxFrame   = 1500
)

// socket sends and receives one family's frames on one interface.
type socket struct {
	conn   *packet.Conn
	raw    syscall.RawConn
	index  int
	family *family
	passes span
}

// span covers the last 32 bits of some addresses. VIPs come from pools, so it keeps most other frames in the kernel.
type span struct{ low, high uint32 }

func (s span) with(ip netip.Addr) span {
	b := ip.As16()
	end := binary.BigEndian.Uint32(b[12:])
	return span{min(s.low, end), max(s.high, end)}
}

var emptySpan = span{low: ^uint32(0)}

func checkCapabilities() error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening a packet socket, which needs NET_RAW: %w", err)
	}
	return errors.Join(
		wrap(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, ownMark), "marking a socket, which needs NET_ADMIN"),
		unix.Close(fd))
}

func openSocket(index int, family *family) (*socket, error) {
	s := &socket{index: index, family: family, passes: emptySpan}
	filter, err := s.filter(emptySpan)
	if err != nil {
		return nil, err
	}
	s.conn, err = packet.Listen(&net.Interface{Index: index}, packet.Datagram, int(family.etherType),
		&packet.Config{Filter: filter})
	if err != nil {
		return nil, err
	}
	if s.raw, err = s.conn.SyscallConn(); err == nil {
		err = s.control(func(fd int) error {
			return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, ownMark),
				growBuffer(fd, unix.SO_RCVBUFFORCE, unix.SO_RCVBUF), growBuffer(fd, unix.SO_SNDBUFFORCE, unix.SO_SNDBUF))
		})
	}
	if err != nil {
		return nil, errors.Join(err, s.conn.Close())
	}
	return s, nil
}

// growBuffer settles for the host's limit in a user namespace.
func growBuffer(fd, forced, limited int) error {
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, bufferSize) == nil {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, limited, bufferSize)
}

func (s *socket) control(use func(fd int) error) (err error) {
	if failed := s.raw.Control(func(fd uintptr) { err = use(int(fd)) }); failed != nil {
		return failed
	}
	return err
}

// filter also leaves out what a socket gets for its interface's VLANs, and in promiscuous mode for other hosts.
func (s *socket) filter(passes span) ([]bpf.RawInstruction, error) {
	return bpf.Assemble(append([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtInterfaceIndex},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(s.index), SkipFalse: 2},
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: unix.PACKET_OTHERHOST, SkipTrue: 1},
		bpf.RetConstant{},
	}, s.family.filter(passes.low, passes.high)...))
}

func passInRange(low, high uint32) []bpf.Instruction {
	return []bpf.Instruction{
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: low, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: high, SkipTrue: 1},
		bpf.RetConstant{Val: maxFrame},
		bpf.RetConstant{},
	}
}

func (s *socket) pass(passes span) error {
	if passes == s.passes {
		return nil
	}
	filter, err := s.filter(passes)
	if err == nil {
		err = s.conn.SetBPF(filter)
	}
	if err == nil {
		s.passes = passes
	}
	return err
}

// send fails where WriteTo would wait, so that a stuck interface stops nothing else.
func (s *socket) send(f frame) error {
	to := &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(bigEndian(s.family.etherType)), Ifindex: s.index, Halen: uint8(len(f.peer)),
	}
	copy(to.Addr[:], f.peer[:])
	return s.control(func(fd int) error { return unix.Sendto(fd, f.payload, unix.MSG_DONTWAIT, to) })
}

func (s *socket) receive(buffer []byte) (frame, error) {
	n, source, err := s.conn.ReadFrom(buffer)
	if err != nil {
		return frame{}, err
	}
	f := frame{payload: buffer[:n]}
	if source, ok := source.(*packet.Addr); ok && source != nil {
		copy(f.peer[:], source.HardwareAddr)
	}
	return f, nil
}

func bigEndian(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
