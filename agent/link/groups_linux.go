package link

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// groupsPerSocket fits into net.core.optmem_max, which is 20 KiB before Linux 6.9.
const groupsPerSocket = 128

// groups keeps the node in the solicited-node groups of the addresses that it answers for. Otherwise the interface,
// or a switch that snoops MLD, would hold their solicitations back.
type groups struct {
	joined  map[group]*groupSocket
	sockets []*groupSocket
}

type group struct {
	device
	address netip.Addr
}

// groupSocket is bound to no port, and so receives nothing.
type groupSocket struct{ fd, groups int }

func (g *groups) set(answer []decide.Address, v view) error {
	wanted := make(map[group]bool, len(g.joined))
	for _, a := range answer {
		if p, found := v.port(a.Interface); found && a.IP.Is6() {
			wanted[group{p.device, solicitedNode(a.IP)}] = true
		}
	}
	var failure error
	for group, s := range g.joined {
		if !wanted[group] {
			if err := s.change(unix.IPV6_LEAVE_GROUP, group); err != nil && v.has(group.device) {
				failure = wrap(err, "leaving %s", group.address)
			}
			s.groups--
			delete(g.joined, group)
		}
	}
	for group := range wanted {
		if g.joined[group] == nil {
			if err := g.join(group); err != nil {
				failure = wrap(err, "joining %s", group.address)
			}
		}
	}
	return failure
}

func (g *groups) join(wanted group) error {
	i := slices.IndexFunc(g.sockets, func(s *groupSocket) bool { return s.groups < groupsPerSocket })
	if i < 0 {
		fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		i, g.sockets = len(g.sockets), append(g.sockets, &groupSocket{fd: fd})
	}
	if err := g.sockets[i].change(unix.IPV6_JOIN_GROUP, wanted); err != nil {
		return err
	}
	g.sockets[i].groups++
	g.joined[wanted] = g.sockets[i]
	return nil
}

func (s *groupSocket) change(option int, g group) error {
	request := &unix.IPv6Mreq{Multiaddr: g.address.As16(), Interface: uint32(g.index)}
	return unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, option, request)
}

func (g *groups) close() (err error) {
	for _, s := range g.sockets {
		err = errors.Join(err, unix.Close(s.fd))
	}
	g.sockets = nil
	clear(g.joined)
	return err
}
