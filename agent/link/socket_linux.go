package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/mdlayher/packet"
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
	passes sieve
}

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
	s := &socket{index: index, family: family}
	filter, err := s.passes.filter(index, family)
	if err != nil {
		return nil, err
	}
	s.conn, err = packet.Listen(&net.Interface{Index: index}, packet.Datagram, int(family.etherType),
		&packet.Config{Filter: filter})
	if err != nil {
		return nil, err
	}
	s.raw, err = s.conn.SyscallConn()
	if err == nil {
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

func (s *socket) pass(passes sieve) error {
	if passes == s.passes {
		return nil
	}
	filter, err := passes.filter(s.index, s.family)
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
