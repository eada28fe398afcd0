package link

import (
	"bytes"
	"maps"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// await calls Links only when it is told of a change.
func (r *running) await(want []record.Link, present map[netip.Addr]string, named ...string) {
	r.host.t.Helper()
	for deadline := time.After(patience); ; {
		links, got := r.links(named...)
		if reflect.DeepEqual(links, want) && maps.Equal(got, present) {
			return
		}
		select {
		case <-r.LinksChanged():
		case <-deadline:
			r.host.t.Fatalf("got %+v and %v, want %+v and %v", links, got, want, present)
		}
	}
}

func TestLinksFollowTheKernel(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, l *lan) {
		node := l.add(1)
		a := node.start()
		eth0 := record.Link{Name: "eth0", Up: true, MAC: macOf(1).String(), Addresses: []netip.Prefix{l.prefix(1)}}
		a.await([]record.Link{eth0}, nil, "eth1")

		node.ip("route add default via %s", l.address(254))
		eth0.Default = true
		a.await([]record.Link{eth0}, nil, "eth1")

		node.ip("link add eth1 address %s type veth peer name peer", macOf(2))
		a.await([]record.Link{eth0, {Name: "eth1", MAC: macOf(2).String()}}, nil, "eth1")

		l.ip("link set port1 down")
		eth0.Up = false
		a.await([]record.Link{eth0}, nil)

		// It loses its routes with it, and is still the VIP's interface.
		node.ip("link delete eth0")
		a.await([]record.Link{{Name: "eth0", Default: true}}, nil)
	})
}

func TestNodeAddressIsNeverAVIP(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, l *lan) {
		node := l.add(1)
		a := node.start()
		node.ip("link add pod0 up type veth peer name kube-ipvs0")
		node.ip("link add bare up type veth peer name peer")
		node.ip("address add %s dev pod0", l.address(200))
		node.ip("address add %s dev kube-ipvs0", l.vip(9))
		// The control plane's and other Services' addresses, as kube-vip's versions and settings add them.
		node.ip("address add %s dev eth0", l.address(100))
		node.ip("address add %s dev eth0", l.prefix(101))
		node.ip("address add %s dev bare preferred_lft 0", l.prefix(102))
		node.ip("address add %s dev bare", l.prefix(256+2))
		node.addVIP(l.vip(1))
		want := []record.Link{{Name: "eth0", Up: true, MAC: macOf(1).String(), Addresses: []netip.Prefix{l.prefix(1)}}}
		a.await(want, map[netip.Addr]string{l.vip(1): "eth0", l.vip(2): "bare"})
		node.ip("address flush dev eth0 to %s", l.vip(1))
		a.await(want, map[netip.Addr]string{l.vip(2): "bare"})
	})
}

func TestPodsAndRenewalsAreNoNews(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, l *lan) {
		node := l.add(1)
		node.addVIP(l.vip(2))
		a := node.start()
		a.enforce(answering(l.vip(1)))
		a.freeze()
		eventually(t, "the copy is known", func() bool {
			a.links()
			return len(a.view.copies) == 1
		})
		// The test reads the kernel's events too, and so knows when it has seen them all.
		var w *watcher
		a.must(func() (err error) {
			w = &watcher{}
			w.last.Store(a.watcher.last.Load())
			w.events, err = subscribe()
			return err
		})
		defer func() { must(t, w.events.Close()) }()
		node.ip("link add pod0 up type veth peer name peer")
		node.ip("link set peer up")
		node.ip("route add %s dev pod0", l.address(200))
		node.ip("link delete pod0")
		node.ip("address replace %s dev eth0 preferred_lft 0", l.vip(2))
		a.renewCopies()
		node.addVIP(l.vip(3))
		must(t, w.events.SetReadDeadline(time.Now().Add(patience)))
		for {
			events, err := w.events.Receive()
			must(t, err)
			for _, event := range events {
				if w.isNews(event) {
					if !bytes.Contains(event.Data, l.vip(3).AsSlice()) {
						t.Errorf("took for news: %+v", event)
					}
					return
				}
			}
		}
	})
}

// An older kube-vip does not deprecate its addresses, and with vip_subnet one in another subnet is primary.
func TestALeasedAddressIsTheNodesThoughAPermanentOneCameLater(t *testing.T) {
	t.Parallel()
	l := newLAN(t, ipv4)
	node := l.add(1)
	node.ip("address change %s dev eth0 valid_lft 3600 preferred_lft 3600", l.prefix(1))
	node.ip("address add 198.51.100.7/24 dev eth0")
	if links, _ := node.start().links(); !reflect.DeepEqual(links[0].Addresses, []netip.Prefix{l.prefix(1)}) {
		t.Errorf("got %+v", links)
	}
}
