package link

import (
	"encoding/binary"
	"net/netip"

	mdnetlink "github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// addressChange is the kernel's news that an address was added, renewed, changed or deleted.
type addressChange struct {
	located
	// flags are the kernel's IFA_F_*.
	flags           uint8
	deleted, isCopy bool
}

func isAddressChange(event mdnetlink.Message) bool {
	kind := event.Header.Type
	return (kind == unix.RTM_NEWADDR || kind == unix.RTM_DELADDR) && len(event.Data) >= unix.SizeofIfAddrmsg
}

func readAddressChange(event mdnetlink.Message) addressChange {
	header, attributes := event.Data[:unix.SizeofIfAddrmsg], event.Data[unix.SizeofIfAddrmsg:]
	bits, flags, index := int(header[1]), header[2], int(binary.NativeEndian.Uint32(header[4:]))
	ip, _ := netip.AddrFromSlice(attribute(attributes, unix.IFA_ADDRESS))
	// The preferred lifetime comes first, and then the valid one.
	lifetimes := attribute(attributes, unix.IFA_CACHEINFO)
	return addressChange{
		located: located{index, netip.PrefixFrom(ip, bits)},
		flags:   flags,
		deleted: event.Header.Type == unix.RTM_DELADDR,
		isCopy:  len(lifetimes) >= 8 && isCopy(flags, binary.NativeEndian.Uint32(lifetimes[4:])),
	}
}
