package peers

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// attachment is how this node is attached to a peer's network.
type attachment struct {
	index       int
	mac         net.HardwareAddr
	ip, gateway netip.Addr
	// own are all of the interface's addresses. None of them is a witness.
	own []netip.Addr
}

func findAttachment(name string, peer netip.Addr) (attachment, error) {
	family := netlink.FAMILY_V6
	if peer.Is4() {
		family = netlink.FAMILY_V4
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return attachment{}, fmt.Errorf("finding %s: %w", name, err)
	}
	found := attachment{index: link.Attrs().Index, mac: link.Attrs().HardwareAddr}
	// An interrupted dump is incomplete at worst, and kube-vip interrupts them all the time.
	addresses, err := netlink.AddrList(link, family)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return attachment{}, fmt.Errorf("listing the addresses of %s: %w", name, err)
	}
	best := 0
	for _, address := range addresses {
		found.own = append(found.own, toAddr(address.IP))
		if rank := rankAsSource(address, peer); rank > best {
			best, found.ip = rank, toAddr(address.IP)
		}
	}
	if best == 0 {
		return attachment{}, fmt.Errorf("%s has no address from which to reach %s", name, peer)
	}
	onLink := &netlink.Route{LinkIndex: found.index, Table: unix.RT_TABLE_UNSPEC}
	err = netlink.RouteListFilteredIter(family, onLink, netlink.RT_FILTER_OIF|netlink.RT_FILTER_TABLE,
		func(route netlink.Route) bool {
			gateway := toAddr(route.Gw)
			if isDefault(route) && gateway.IsValid() && !slices.Contains(found.own, gateway) {
				found.gateway = gateway
			}
			return !found.gateway.IsValid()
		})
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return attachment{}, fmt.Errorf("listing the routes of %s: %w", name, err)
	}
	return found, nil
}

// rankAsSource prefers what cannot be a VIP, since the answer would go to the VIP's holder. Zero is unusable.
func rankAsSource(address netlink.Addr, peer netip.Addr) int {
	ones, bits := address.Mask.Size()
	switch {
	case address.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0:
		return 0
	case peer.Is6() && address.IP.IsLinkLocalUnicast():
		return 4
	case ones < bits && address.Contains(peer.AsSlice()):
		return 3
	case ones < bits:
		return 2
	default:
		return 1
	}
}

func isDefault(route netlink.Route) bool {
	if route.Dst == nil {
		return true
	}
	ones, _ := route.Dst.Mask.Size()
	return ones == 0
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
