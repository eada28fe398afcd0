package peers

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/check"
)

const (
	// sourcePorts is how many ports the probes take turns with.
	sourcePorts = 16
	// answerPatience is how long a SYN-ACK may take. It must end before a retry comes round to the same port.
	answerPatience = time.Second
)

// dialer sends the service check's SYNs on one interface and in one family. It uses a packet socket in both
// directions, since the kernel would deliver a SYN to this node's own service proxy, and would drop an answer from a
// VIP that this node has itself.
type dialer struct {
	descriptors
	index     int
	own       netip.Addr
	etherType uint16
	socket    int
	ports     []uint16
	pending   map[attempt]pendingProbe
}

type pendingProbe struct {
	check.Probe
	mac    net.HardwareAddr
	sentAt time.Time
}

func openDialer(index int, own netip.Addr) (*dialer, error) {
	d := &dialer{index: index, own: own, etherType: typeIPv6, pending: map[attempt]pendingProbe{}}
	if own.Is4() {
		d.etherType = typeIPv4
	}
	var err error
	for len(d.ports) < sourcePorts && err == nil {
		err = d.reservePort()
	}
	if err == nil {
		d.socket, err = d.open(unix.AF_PACKET, unix.SOCK_DGRAM, 0, d.answerFilter(), linkAddress(index, d.etherType, nil))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the sockets of the service check: %w", err), d.close())
	}
	return d, nil
}

// reservePort listens on a port with a filter that drops everything. The kernel would otherwise answer each SYN-ACK
// with a reset of its own, which it would send to the VIP's holder and not to the node that is being checked.
func (d *dialer) reservePort() error {
	family := unix.AF_INET6
	if d.own.Is4() {
		family = unix.AF_INET
	}
	fd, err := d.open(family, unix.SOCK_STREAM, 0, []bpf.Instruction{bpf.RetConstant{}}, socketAddress(d.index, d.own))
	if err == nil {
		err = unix.Listen(fd, 1)
	}
	if err != nil {
		return err
	}
	bound, err := unix.Getsockname(fd)
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		d.ports = append(d.ports, uint16(bound.Port))
	case *unix.SockaddrInet6:
		d.ports = append(d.ports, uint16(bound.Port))
	}
	return err
}

// answerFilter keeps the node's other traffic in the kernel.
func (d *dialer) answerFilter() []bpf.Instruction {
	protocolAt, tcpAt := 6, uint32(ipv6.HeaderLen)
	if d.own.Is4() {
		protocolAt, tcpAt = 9, ipv4.HeaderLen
	}
	opensOrResets := []bpf.Instruction{
		bpf.LoadAbsolute{Off: tcpAt + tcpFlagsAt, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: tcpSYN | tcpRST, SkipTrue: 1},
		bpf.RetConstant{},
	}
	filter := slices.Concat(fieldEquals(protocolAt, 1, protocolTCP), opensOrResets, isToThisHost)
	filter = append(filter, bpf.LoadAbsolute{Off: tcpAt + tcpDestinationAt, Size: 2})
	for _, port := range d.ports {
		filter = append(filter, bpf.JumpIf{Val: uint32(port), SkipFalse: 1}, bpf.RetConstant{Val: longestReply})
	}
	return append(filter, bpf.RetConstant{})
}

func (d *dialer) send(now time.Time, probe check.Probe) error {
	mac, err := net.ParseMAC(probe.MAC)
	if err != nil {
		return err
	}
	// The MAC address sets two nodes' probes apart, which a service proxy that keeps the source may pass to one pod.
	port := d.ports[(probe.Number+int(mac[len(mac)-1]))%len(d.ports)]
	started := attempt{from: netip.AddrPortFrom(d.own, port), to: probe.To, sequence: rand.Uint32()}
	etherType, packet := started.syn()
	if err := unix.Sendto(d.socket, packet, 0, linkAddress(d.index, etherType, mac)); err != nil {
		return err
	}
	d.pending[started] = pendingProbe{probe, mac, now}
	return nil
}

// read passes on each answer that has come, and gives up on the probes that have waited too long.
func (d *dialer) read(now time.Time, answered func(probe check.Probe, accepted bool)) {
	drain(d.socket, func(packet []byte, from net.HardwareAddr) {
		started, accepted, isAnswer := parseSYNAnswer(d.etherType, packet)
		probe, isPending := d.pending[started]
		if accepted && !isPending {
			// A reset was lost. Without another, the half-open connection would spoil this port's probes for a minute.
			d.reset(started, from)
		}
		if !isAnswer || !isPending {
			return
		}
		// A node without Service rules routes the SYN on to the holder, whose answer says nothing about that node.
		if bytes.Equal(from, probe.mac) {
			answered(probe.Probe, accepted)
		}
		if accepted {
			d.reset(started, probe.mac)
		}
		delete(d.pending, started)
	})
	for started, probe := range d.pending {
		if now.Sub(probe.sentAt) >= answerPatience {
			// The node would otherwise take the next SYN from this port for a repeat, and pass it to the same pod.
			d.reset(started, probe.mac)
			delete(d.pending, started)
		}
	}
}

func (d *dialer) reset(started attempt, mac net.HardwareAddr) {
	etherType, packet := started.reset()
	// If it is lost, the other side repeats its SYN-ACK.
	_ = unix.Sendto(d.socket, packet, 0, linkAddress(d.index, etherType, mac))
}
