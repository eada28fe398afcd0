package link

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/arp"
	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

const (
	discardChain           = "discard"
	fenced4Set, fenced6Set = "fenced4", "fenced6"
)

// fence keeps every frame that would claim some addresses from leaving the node. Of the addresses that the
// agent answers for, it keeps back only kube-vip's announcements.
type fence struct {
	lasting bool
	// unsupported is for good, and failure is from the last attempt.
	unsupported, failure error

	table                *table
	ports                []port
	fenced4, fenced6     addressSet
	answered4, answered6 addressSet
}

func probeFence() error {
	var probe fence
	if err := probe.build(decide.Plan{}, []port{{name: "lo"}}); err != nil {
		return wrap(firstOf(err), "no nftables egress hook with fwd, which needs Linux 5.16")
	}
	return probe.table.remove()
}

// firstOf shortens the error of a transaction, which has a line for each message that failed.
func firstOf(err error) error {
	if errno, found := errors.AsType[unix.Errno](err); found {
		return errno
	}
	return err
}

func (f *fence) set(plan decide.Plan, ports []port) error {
	if f.unsupported != nil {
		return nil //nolint:nilerr // the agent reports once that it cannot fence, and works on without
	}
	if f.failure == nil && f.table != nil && slices.Equal(ports, f.ports) &&
		errors.Join(f.update(plan), f.table.commit()) == nil {
		return nil
	}
	// The old table stays until the new one stands, so that no frame slips out between them.
	next := fence{lasting: f.lasting}
	f.failure = wrap(firstOf(next.build(plan, ports)), "building the fence")
	if f.failure != nil {
		return f.failure
	}
	old := f.table
	*f = next
	return old.remove()
}

func (f *fence) update(plan decide.Plan) error {
	answered := make([]netip.Addr, len(plan.Answer))
	for i, address := range plan.Answer {
		answered[i] = address.IP
	}
	return errors.Join(f.fill(&f.fenced4, &f.fenced6, plan.Fence), f.fill(&f.answered4, &f.answered6, answered))
}

func (f *fence) fill(set4, set6 *addressSet, addresses []netip.Addr) error {
	wanted4 := make(map[netip.Addr]string, len(set4.has))
	wanted6 := make(map[netip.Addr]string, len(set6.has))
	for _, ip := range addresses {
		if ip.Is4() {
			wanted4[ip] = ""
		} else {
			wanted6[ip] = ""
		}
	}
	return errors.Join(f.table.update(set4, wanted4), f.table.update(set6, wanted6))
}

func (f *fence) build(plan decide.Plan, ports []port) error {
	f.ports = ports
	f.fenced4.Set = &nftables.Set{Name: fenced4Set, KeyType: ipv4.addressType}
	f.fenced6.Set = &nftables.Set{Name: fenced6Set, KeyType: ipv6.addressType}
	f.answered4.Set = &nftables.Set{Name: "answered4", KeyType: ipv4.addressType}
	f.answered6.Set = &nftables.Set{Name: "answered6", KeyType: ipv6.addressType}
	etherTypes := []uint16{ipv4.etherType, ipv6.etherType}
	_, err := buildTable(nftables.TableFamilyNetdev, f.lasting, etherTypes, func(t *table) error {
		f.table = t
		err := errors.Join(addDiscardChain(t),
			t.addSet(f.fenced4.Set), t.addSet(f.fenced6.Set), t.addSet(f.answered4.Set), t.addSet(f.answered6.Set))
		if err != nil {
			return err
		}
		afterExpiry, err := f.addHungRules()
		if err != nil {
			return err
		}
		for _, p := range ports {
			if err := f.addChain(p, afterExpiry); err != nil {
				return err
			}
		}
		return f.update(plan)
	})
	return err
}

// addDiscardChain sends a frame to lo. A drop would fail the sender's write, and kube-vip would log that at each tick.
func addDiscardChain(t *table) error {
	chain := t.conn.AddChain(&nftables.Chain{Table: t.Table, Name: discardChain})
	return t.addRuleEndingIn(chain, value(hostOrder(loopbackIndex)), "fwd", map[uint16]uint32{unix.NFTA_FWD_SREG_DEV: 1})
}

var discard = terms{&expr.Verdict{Kind: expr.VerdictGoto, Chain: discardChain}}

var (
	isARP      = slices.Concat(meta(expr.MetaKeyPROTOCOL), is(bigEndian(unix.ETH_P_ARP)...))
	isARPReply = slices.Concat(isARP, field(arpOperation, 2), is(bigEndian(uint16(arp.OperationReply))...))
	// icmpType matches ICMPv6, and loads its type.
	icmpType = slices.Concat(meta(expr.MetaKeyPROTOCOL), is(bigEndian(unix.ETH_P_IPV6)...),
		field(ip6NextHeader, 1), is(unix.IPPROTO_ICMPV6), field(ndpType, 1))
)

func (f *fence) addChain(p port, afterExpiry terms) error {
	chain := f.table.addBaseChain(&nftables.Chain{
		Name: "egress-" + p.name, Device: p.name,
		Hooknum: nftables.ChainHookEgress, Priority: nftables.ChainPriorityFilter,
	}, afterExpiry)
	rule := func(parts ...terms) { f.table.addRule(chain, parts...) }
	rule(meta(expr.MetaKeyMARK), is(hostOrder(ownMark)...), verdict(expr.VerdictAccept))

	sender, target, isFenced := field(arpSender, 4), field(arpTarget, 4), in(f.fenced4.Set)
	// An answer, an announcement, a probe for a duplicate, and the kernel's search for a neighbour.
	rule(isARPReply, sender, isFenced, discard)
	rule(isARP, sender, isFenced, target, isFenced, discard)
	rule(isARP, sender, is(make([]byte, 4)...), target, isFenced, discard)
	// kube-vip's announcement. The kernel's answers pass, so that the node goes on answering while its agent restarts.
	rule(isARP, sender, in(f.answered4.Set), target, in(f.answered4.Set), discard)
	if err := f.rewrite(chain, slices.Concat(isARP, sender, isFenced), arpSender, p.sender4); err != nil {
		return err
	}

	sender, target, isFenced = field(ip6Source, 16), field(ndpTarget, 16), in(f.fenced6.Set)
	// The same for NDP.
	rule(icmpType, is(advertisement), target, isFenced, discard)
	isProbe := slices.Concat(icmpType, is(solicitation), sender, is(make([]byte, 16)...))
	rule(isProbe, target, isFenced, discard)
	// A frozen former holder would defend the address against kube-vip's probe, and so draw the clients back.
	rule(isProbe, target, in(f.answered6.Set), discard)
	// When the kernel defends an address against a probe, it too advertises unsolicited, but from that address.
	rule(icmpType, is(advertisement), field(ndpFlags, 1), hasNoneOf(solicitedFlag),
		target, in(f.answered6.Set), sender, notIn(f.answered6.Set), discard)
	return f.rewrite(chain, slices.Concat(icmpType, is(solicitation), sender, isFenced), ip6Source, p.sender6)
}

// rewrite makes the node the sender of a question. With a VIP as sender it would move the neighbour's cache back, and
// without the question the node could not reply to that neighbour.
func (f *fence) rewrite(chain *nftables.Chain, match terms, offset uint32, sender netip.Addr) error {
	if !sender.IsValid() {
		f.table.addRule(chain, match, discard)
		return nil
	}
	write := map[uint16]uint32{
		unix.NFTA_PAYLOAD_SREG: 1, unix.NFTA_PAYLOAD_BASE: unix.NFT_PAYLOAD_NETWORK_HEADER,
		unix.NFTA_PAYLOAD_OFFSET: offset, unix.NFTA_PAYLOAD_LEN: uint32(sender.BitLen() / 8),
	}
	if sender.Is6() {
		write[unix.NFTA_PAYLOAD_CSUM_FLAGS] = unix.NFT_PAYLOAD_L4CSUM_PSEUDOHDR // ICMPv6's checksum covers the sender
	}
	return f.table.addRuleEndingIn(chain, slices.Concat(match, value(sender.AsSlice())), "payload", write)
}

func (f *fence) renew() error {
	if f.table == nil || f.failure != nil {
		return nil //nolint:nilerr // an outdated fence should run out
	}
	f.failure = wrap(firstOf(f.table.renew()), "renewing the fence")
	return f.failure
}
