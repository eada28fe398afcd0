package link

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

const (
	tcpFlagsOffset         = 13
	tcpFIN, tcpSYN, tcpRST = 1, 2, 4
)

// forwarder passes the packets of TCP connections that this node does not know to a VIP's former holder.
// It has a table only while that is needed, since its rules turn connection tracking on.
type forwarder struct {
	family  *family
	lasting bool
	table   *table
	to, via addressSet
	// retryAt keeps a kernel that lacks a module from being asked at every step.
	retryAt time.Time
}

func (f *forwarder) set(forward map[netip.Addr]decide.Address, v view) error {
	to, via := map[netip.Addr]string{}, map[netip.Addr]string{}
	for vip, former := range forward {
		p, found := v.port(former.Interface)
		if found && familyOf(vip) == f.family && familyOf(former.IP) == f.family && former.IP != p.sender(f.family) {
			to[vip], via[vip] = string(former.IP.AsSlice()), string(hostOrder(uint32(p.index)))
		}
	}
	update := func(t *table) error { return errors.Join(t.update(&f.to, to), t.update(&f.via, via)) }
	if f.table != nil && errors.Join(update(f.table), f.table.commit()) == nil {
		return nil
	}
	if err := f.remove(); err != nil || len(to) == 0 || time.Now().Before(f.retryAt) {
		return err
	}
	var err error
	f.table, err = buildTable(f.family.table, f.lasting, []uint16{f.family.packetType}, func(t *table) error {
		return errors.Join(f.addRules(t), update(t))
	})
	if err != nil {
		f.retryAt = time.Now().Add(time.Minute)
	}
	return wrap(firstOf(err), "keeping %s connections, which needs Linux 5.12 and nftables with ct and dup", f.family.name)
}

func (f *forwarder) addRules(t *table) error {
	address := f.family.addressType
	f.to = addressSet{Set: &nftables.Set{Name: "former-holder", IsMap: true, KeyType: address, DataType: address}}
	f.via = addressSet{Set: &nftables.Set{
		Name: "via", IsMap: true, KeyType: address, DataType: nftables.TypeIFIndex, KeyByteOrder: binaryutil.BigEndian,
	}}
	err := errors.Join(t.addSet(f.to.Set), t.addSet(f.via.Set))
	// After conntrack has looked the packet up, and before DNAT would make it a connection of this node's.
	chain := t.addBaseChain(&nftables.Chain{
		Name: "prerouting", Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle,
	}, verdict(expr.VerdictAccept))
	state := func(bit uint32) terms {
		return slices.Concat(terms{&expr.Ct{Register: 1, Key: expr.CtKeySTATE}}, hasAnyOf(hostOrder(bit)...))
	}
	isTCP := slices.Concat(meta(expr.MetaKeyL4PROTO), is(unix.IPPROTO_TCP))
	flags := terms{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: tcpFlagsOffset, Len: 1}}
	vip := field(f.family.daddrOffset, address.Bytes)
	passOn := slices.Concat(
		// dup counts the TTL down through zero, so two nodes that point at each other would never let a packet go.
		field(f.family.ttlOffset, 1), compare(expr.CmpOpGt, 1),
		vip, lookUp(f.to.Set, 2), vip, lookUp(f.via.Set, 3),
		terms{&expr.Dup{RegAddr: 2, RegDev: 3, IsRegDevSet: true}}, verdict(expr.VerdictDrop))
	t.addRule(chain, state(expr.CtStateBitNEW), isTCP, flags, hasNoneOf(tcpSYN), passOn)
	// Conntrack picks up no connection from a FIN or an RST. Any other invalid segment may be a stray one of a
	// connection of this node's, which the former holder would reset.
	t.addRule(chain, state(expr.CtStateBitINVALID), isTCP, flags, hasAnyOf(tcpFIN|tcpRST), passOn)
	return err
}

// renew also removes an empty table. That is slow, and so no part of a move.
func (f *forwarder) renew() error {
	if f.table == nil || len(f.to.has) == 0 {
		return f.remove()
	}
	if err := f.table.renew(); err != nil {
		return errors.Join(wrap(firstOf(err), "renewing the rules that keep connections"), f.remove())
	}
	return nil
}

func (f *forwarder) remove() error {
	old := f.table
	f.table = nil
	return old.remove()
}
