package peers

import (
	"encoding/binary"
	"math"
	"net/netip"
	"testing"
)

// answerTo returns what a server would send back, with these flags.
func answerTo(a attempt, flags byte) (etherType uint16, packet []byte) {
	etherType, packet = attempt{from: a.to, to: a.from}.packet(flags, 0)
	binary.BigEndian.PutUint32(packet[len(packet)-tcpHeaderLength+tcpAckAt:], a.sequence+1)
	return etherType, packet
}

var attempts = []attempt{
	{netip.MustParseAddrPort("192.0.2.1:40000"), netip.MustParseAddrPort("192.0.2.10:80"), math.MaxUint32},
	{netip.MustParseAddrPort("[2001:db8::1]:40000"), netip.MustParseAddrPort("[2001:db8::10]:443"), 7},
}

func TestOnlyASYNACKOrAResetAnswersASYN(t *testing.T) {
	for _, a := range attempts {
		for flags, want := range map[byte][2]bool{
			tcpSYN | tcpACK: {true, true}, tcpRST | tcpACK: {false, true}, tcpSYN: {}, tcpRST: {}, tcpACK: {},
		} {
			answered, accepted, ok := parseSYNAnswer(answerTo(a, flags))
			if [2]bool{accepted, ok} != want || answered != a {
				t.Errorf("flags %#x: got %v, accepted %v and ok %v", flags, answered, accepted, ok)
			}
		}
	}
}

func FuzzParseSYNAnswer(f *testing.F) {
	for _, a := range attempts {
		etherType, packet := answerTo(a, tcpSYN|tcpACK)
		for length := range len(packet) + 1 {
			f.Add(etherType, packet[:length])
		}
	}
	f.Fuzz(func(t *testing.T, etherType uint16, packet []byte) {
		if answered, _, ok := parseSYNAnswer(etherType, packet); ok && !answered.to.IsValid() {
			t.Errorf("%x is an answer from nobody", packet)
		}
	})
}
