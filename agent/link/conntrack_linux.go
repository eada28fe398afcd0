package link

import (
	"net/netip"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// seenReply is IPS_SEEN_REPLY. An entry without it was picked up from a stray segment.
const seenReply = 1 << 1

// Connected implements agent.Network. It reads one entry at a time, since the table can outgrow the agent's memory.
func (*Network) Connected(vips []netip.Addr) (map[netip.Addr]bool, error) {
	connected := make(map[netip.Addr]bool, len(vips))
	for _, vip := range vips {
		connected[vip] = false
	}
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC, Version: nl.NFNETLINK_V0})
	err := request.ExecuteIter(unix.NETLINK_NETFILTER, 0, func(entry []byte) bool {
		if len(entry) < nl.SizeofNfgenmsg {
			return true
		}
		entry = entry[nl.SizeofNfgenmsg:]
		vip := originalDestination(entry)
		if already, asked := connected[vip]; asked && !already {
			connected[vip] = isEstablished(entry)
		}
		return true
	})
	if err != nil {
		return nil, wrap(err, "reading conntrack")
	}
	return connected, nil
}

func originalDestination(entry []byte) netip.Addr {
	addresses := attribute(entry, nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP)
	ip, found := netip.AddrFromSlice(attribute(addresses, nl.CTA_IP_V4_DST))
	if !found {
		ip, _ = netip.AddrFromSlice(attribute(addresses, nl.CTA_IP_V6_DST))
	}
	return ip
}

func isEstablished(entry []byte) bool {
	state := attribute(entry, nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP, nl.CTA_PROTOINFO_TCP_STATE)
	status := attribute(entry, nl.CTA_STATUS)
	return len(state) == 1 && state[0] == nl.TCP_CONNTRACK_ESTABLISHED &&
		len(status) == 4 && networkOrder.Uint32(status)&seenReply != 0
}

// attribute follows a path into nested netlink attributes, and returns nil if it leads nowhere.
func attribute(attributes []byte, path ...uint16) []byte {
	if len(path) == 0 {
		return attributes
	}
	decoder, err := netlink.NewAttributeDecoder(attributes)
	for err == nil && decoder.Next() {
		if decoder.Type() == path[0] {
			return attribute(decoder.Bytes(), path[1:]...)
		}
	}
	return nil
}
