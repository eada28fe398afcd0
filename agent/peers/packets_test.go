package peers

import (
	"net"
	"net/netip"
	"testing"
)

// FuzzParseReply starts from our own probes, which a switch may reflect, and which are no replies.
func FuzzParseReply(f *testing.F) {
	const id = 7
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 1}
	for _, text := range []string{"192.0.2.1", "2001:db8::1"} {
		s := sender{ip: netip.MustParseAddr(text), mac: mac, id: id}
		add := func(etherType uint16, packet []byte, err error) {
			if answer, ok := parseReply(etherType, packet, id); ok || err != nil {
				f.Fatalf("%x: got %v and %v", packet, answer, err)
			}
			for length := range len(packet) + 1 {
				f.Add(etherType, packet[:length])
			}
		}
		add(s.ping(s.ip.Next()))
		add(s.ask(s.ip.Next(), mac))
	}
	f.Fuzz(func(t *testing.T, etherType uint16, packet []byte) {
		if answer, ok := parseReply(etherType, packet, id); ok && !answer.from.IsValid() {
			t.Errorf("%x is a reply from nobody", packet)
		}
	})
}
