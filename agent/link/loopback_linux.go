package link

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

const (
	loopbackIndex   = 1
	lifetimeSeconds = int(lifetime / time.Second)
	// maxOnLoopback bounds a cost that grows with the square of the number: at each renewal of an address the kernel
	// walks all the others, and wakes every program that watches addresses. Services need none of them.
	maxOnLoopback = 64
)

// loopback puts answered addresses that the node lacks on lo, so that ping and the host's listeners work.
type loopback struct {
	kernel *netlink.Handle
	// added has when each was last put there.
	added map[netip.Addr]time.Time
}

// isOnLoan tells an agent's address from one that kube-vip or a person has put on lo.
func isOnLoan(index int, validSeconds uint32) bool {
	return index == loopbackIndex && validSeconds <= uint32(lifetimeSeconds)
}

func (l *loopback) set(answer []decide.Address, v view) (failure error) {
	wanted := map[netip.Addr]bool{}
	// Those that are there keep their place.
	for _, there := range []bool{true, false} {
		for _, a := range answer {
			if len(wanted) < maxOnLoopback && l.added[a.IP].IsZero() != there && !v.vips[a.IP].usable {
				wanted[a.IP] = true
			}
		}
	}
	for ip := range l.added {
		if wanted[ip] {
			continue
		}
		if v.vips[ip].on != "lo" {
			if err := l.kernel.AddrDel(nil, onLoopback(ip)); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
				failure = wrap(err, "removing %s from lo", ip)
			}
		}
		delete(l.added, ip)
	}
	for ip := range wanted {
		if l.added[ip].IsZero() {
			failure = cmp.Or(l.put(ip), failure)
		}
	}
	return failure
}

func (l *loopback) renew(olderThan time.Duration) (failure error) {
	for ip, at := range l.added {
		if time.Since(at) >= olderThan {
			failure = cmp.Or(l.put(ip), failure)
		}
	}
	return failure
}

func (l *loopback) put(ip netip.Addr) error {
	l.added[ip] = time.Now()
	err := l.kernel.AddrReplace(nil, onLoopback(ip))
	if ip.Is6() && errors.Is(err, unix.EACCES) {
		return nil // IPv6 is turned off on lo
	}
	return wrap(err, "putting %s on lo", ip)
}

// onLoopback is deprecated and of host scope, so that nothing picks it as a source or as the node's address.
func onLoopback(ip netip.Addr) *netlink.Addr {
	return &netlink.Addr{
		IPNet:     &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ip.BitLen(), ip.BitLen())},
		LinkIndex: loopbackIndex, Scope: unix.RT_SCOPE_HOST, Flags: unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE,
		ValidLft: lifetimeSeconds,
	}
}
