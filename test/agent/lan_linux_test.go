package agent

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const isolatedVariable = "KUBE_VIP_BALANCER_IN_NAMESPACE"

// TestMain runs the tests again in a network namespace of their own, if it may make one.
func TestMain(m *testing.M) {
	var err error
	if os.Getenv(isolatedVariable) != "" {
		err = netlink.LinkSetUp(named("lo"))
	} else if isolated := again(); isolated.Start() == nil {
		if isolated.Wait() != nil {
			os.Exit(1)
		}
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func again() *exec.Cmd {
	runtime.LockOSThread() // the child ends with the thread that started it
	command := exec.Command("/proc/self/exe", os.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	return command
}

// lan is a bridge with numbered hosts. Host 1 is this process, and each has an eth0.
type lan struct {
	bedtest.T
	bridge *netlink.Bridge
	hosts  map[int]netns.NsHandle
}

func macOf(host int) string { return fmt.Sprintf("02:00:00:00:00:%02x", host) }

func ipv4Of(host int) netip.Addr { return netip.MustParseAddr(fmt.Sprint("198.18.0.", host)) }
func ipv6Of(host int) netip.Addr { return netip.MustParseAddr(fmt.Sprint("2001:db8::", host)) }

func newLAN(tb testing.TB, hosts int) *lan {
	if os.Getenv(isolatedVariable) == "" {
		if os.Getenv("KUBE_VIP_BALANCER_REQUIRE_PROGRAMS") == "1" {
			tb.Fatal("making a network namespace needs root")
		}
		tb.Skip("making a network namespace needs root")
	}
	l := &lan{T: bedtest.T{TB: tb}, hosts: map[int]netns.NsHandle{}}
	l.bridge = &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "lan", Flags: net.FlagUp}, MulticastSnooping: new(false)}
	l.Must(netlink.LinkAdd(l.bridge))
	l.Cleanup(func() { l.Must(netlink.LinkDel(l.bridge)) })
	// The bridge must not answer for host 1, whose namespace it shares.
	l.Must(netlink.LinkSetARPOff(l.bridge), os.WriteFile("/proc/sys/net/ipv6/conf/lan/disable_ipv6", []byte("1"), 0))
	for host := 1; host <= hosts; host++ {
		l.Must(onOwnThread(func() (err error) {
			create := netns.New
			if host == 1 {
				create = netns.Get
			}
			l.hosts[host], err = create()
			return err
		}))
		l.addInterface(host)
		l.Cleanup(func() { l.Must(netlink.LinkDel(port(host)), new(l.hosts[host]).Close()) })
	}
	return l
}

func onOwnThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread is discarded
		result <- do()
	}()
	return <-result
}

func (l *lan) on(host int, do func() error) {
	l.Helper()
	l.Must(onOwnThread(func() error {
		if err := netns.Set(l.hosts[host]); err != nil {
			return err
		}
		return do()
	}))
}

func named(name string) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}
}

func port(host int) netlink.Link { return named(fmt.Sprint("port", host)) }

func (l *lan) addInterface(host int) {
	mac, err := net.ParseMAC(macOf(host))
	l.Must(err, netlink.LinkAdd(&netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: port(host).Attrs().Name, Flags: net.FlagUp, MasterIndex: l.bridge.Index},
		PeerName:  "eth0", PeerHardwareAddr: mac, PeerNamespace: netlink.NsFd(l.hosts[host]),
	}))
	l.on(host, func() error {
		add := func(ip netip.Addr, ones int) error {
			prefix := &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ones, ip.BitLen())}
			return netlink.AddrAdd(named("eth0"), &netlink.Addr{IPNet: prefix})
		}
		return errors.Join(os.WriteFile("/proc/sys/net/ipv6/conf/eth0/accept_dad", []byte("0"), 0),
			netlink.LinkSetUp(named("eth0")), add(ipv4Of(host), 16), add(ipv6Of(host), 64))
	})
}

// unplug leaves the host its carrier.
func (l *lan) unplug(host int) { l.Must(netlink.LinkSetNoMaster(port(host))) }
func (l *lan) plug(host int)   { l.Must(netlink.LinkSetMaster(port(host), l.bridge)) }

func (l *lan) ignorePings(host int) {
	l.on(host, func() error {
		return errors.Join(os.WriteFile("/proc/sys/net/ipv4/icmp_echo_ignore_all", []byte("1"), 0),
			os.WriteFile("/proc/sys/net/ipv6/icmp/echo_ignore_all", []byte("1"), 0))
	})
}
