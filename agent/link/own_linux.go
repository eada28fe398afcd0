package link

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// OwnAddresses implements agent.Network. It goes by the kernel alone, since a VIPAssignment may be wrong.
func (n *Network) OwnAddresses() (map[netip.Addr]bool, error) {
	if err := n.look(); err != nil {
		return nil, err
	}
	return n.watcher.last.Load().ownAddresses(), nil
}

// ownAddresses takes a permanent address for the node's only if it is the first of its family on its interface.
// An older kube-vip with vip_subnet adds addresses whose flags are those of a static one, but it adds them later.
func (s *snapshot) ownAddresses() map[netip.Addr]bool {
	type place struct {
		index int
		is4   bool
	}
	own, oldest := map[netip.Addr]bool{}, map[place]located{}
	for at, a := range s.addresses {
		ip := at.prefix.Addr()
		if ip.IsLoopback() || ip.Is6() && ip.IsLinkLocalUnicast() {
			own[ip] = true
			continue
		}
		if !mayBeTheNodes(at.prefix, a.flags) {
			continue
		}
		if isLeased := a.flags&unix.IFA_F_PERMANENT == 0; isLeased {
			own[ip] = true
		}
		here := place{at.index, ip.Is4()}
		if other, found := oldest[here]; !found || s.isOlder(at, other) {
			oldest[here] = at
		}
	}
	for _, at := range oldest {
		own[at.prefix.Addr()] = true
	}
	return own
}

// isOlder goes by the kernel's list, which has the oldest IPv4 address first, and the oldest IPv6 address last.
func (s *snapshot) isOlder(a, b located) bool {
	if a.prefix.Addr().Is4() {
		return s.addresses[a].order < s.addresses[b].order
	}
	return s.addresses[a].order > s.addresses[b].order
}
