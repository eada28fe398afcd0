package link

import (
	"net/netip"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// sieve has a bit for each value of an address's last 11 bits. VIPs come from pools, so it is exact for most clusters,
// and as a socket's filter it spares the agent a wake-up for each announcement of a VIP that is none of its business.
type sieve [64]uint32

func (s *sieve) add(ip netip.Addr) {
	b := ip.As16()
	end := int(networkOrder.Uint16(b[14:]))
	s[end/32%len(s)] |= 1 << (end % 32)
}

// filter passes a frame that is about an address in the sieve, or is sent to this node alone, as the answers to Ask
// are. It leaves out what a socket gets for its interface's VLANs, and in promiscuous mode for other hosts.
func (s *sieve) filter(index int, family *family) ([]bpf.RawInstruction, error) {
	pass, refuse := bpf.RetConstant{Val: maxFrame}, bpf.RetConstant{}
	program := append([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtInterfaceIndex},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(index), SkipTrue: 1},
		refuse,
	}, family.loadSubject...)
	program = append(program,
		bpf.StoreScratch{Src: bpf.RegA},
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.PACKET_HOST, SkipFalse: 1},
		pass,
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: unix.PACKET_OTHERHOST, SkipTrue: 1},
		refuse,
		// The number of the bit goes into X, and that of the word into A.
		bpf.LoadScratch{Dst: bpf.RegA},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 31},
		bpf.TAX{},
		bpf.LoadScratch{Dst: bpf.RegA},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 5},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(len(s) - 1)},
	)
	var words []int
	for i, word := range s {
		if word != 0 {
			words = append(words, i)
		}
	}
	for n, i := range words {
		program = append(program,
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(i), SkipFalse: 2},
			bpf.LoadConstant{Dst: bpf.RegA, Val: s[i]},
			bpf.Jump{Skip: uint32(3*(len(words)-1-n) + 1)})
	}
	return bpf.Assemble(append(program,
		refuse,
		bpf.ALUOpX{Op: bpf.ALUOpShiftRight},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 1, SkipTrue: 1},
		refuse,
		pass))
}
