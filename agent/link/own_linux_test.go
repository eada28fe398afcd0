package link

import (
	"net/netip"
	"testing"
)

func TestOwnAddressesAreNeitherKubeVipsNorTheAgents(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, l *lan) {
		node := l.add(1)
		// As kube-vip's versions and settings add them.
		node.addVIP(l.vip(1))
		node.ip("address add %s dev eth0", l.vip(2))
		node.ip("address add %s dev eth0 nodad", l.prefix(256+3))
		node.ip("address add 198.51.100.7/24 dev eth0")
		a := node.start()
		a.enforce(answering(l.vip(4)))
		node.ip("address add 203.0.113.7/32 dev eth0 valid_lft 3600 preferred_lft 3600")

		want := map[netip.Addr]bool{
			node.address(): true, netip.MustParseAddr("203.0.113.7"): true,
			l.vip(1): false, l.vip(2): false, l.vip(3): false, l.vip(4): false,
		}
		if l.family == ipv4 {
			want[netip.MustParseAddr("198.51.100.7")] = false
		}
		var own map[netip.Addr]bool
		eventually(t, "the leased address is the node's", func() bool {
			a.must(func() (err error) {
				own, err = a.OwnAddresses()
				return err
			})
			return own[netip.MustParseAddr("203.0.113.7")]
		})
		for ip, isOwn := range want {
			if own[ip] != isOwn {
				t.Errorf("%s is the node's own: got %t, want %t", ip, own[ip], isOwn)
			}
		}
	})
}
