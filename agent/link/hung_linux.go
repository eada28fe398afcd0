package link

import (
	"errors"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const hungChain = "hung"

// hungRules are in force while the agent's process exists and has stopped renewing the fence, as on a frozen node.
// kube-vip's address stays on such a node. The kernel then answers for no VIP that another host keeps announcing.
type hungRules struct {
	*fence
	// ownMACs tells this node's announcements, which may come back by a second interface, from another host's.
	ownMACs *nftables.Set
	// yielded4 and yielded6 have the VIPs that another host has lately announced. The kernel fills them.
	yielded4, yielded6 *nftables.Set
}

// addHungRules returns what becomes of a frame that is sent once the fence has run out.
func (f *fence) addHungRules() (afterExpiry terms, err error) {
	// A table that outlasts the process must do nothing for long.
	if f.lasting {
		return verdict(expr.VerdictAccept), nil
	}
	h := hungRules{
		fence:    f,
		ownMACs:  &nftables.Set{Name: "own", KeyType: nftables.TypeEtherAddr},
		yielded4: &nftables.Set{Name: "yielded4", KeyType: ipv4.addressType, Dynamic: true, HasTimeout: true},
		yielded6: &nftables.Set{Name: "yielded6", KeyType: ipv6.addressType, Dynamic: true, HasTimeout: true},
	}
	if err := errors.Join(f.table.addSet(h.ownMACs), f.table.addSet(h.yielded4), f.table.addSet(h.yielded6)); err != nil {
		return nil, err
	}
	for _, p := range f.ports {
		err = errors.Join(err, f.table.conn.SetAddElements(h.ownMACs, []nftables.SetElement{{Key: p.mac[:]}}))
		h.noteAnnouncements(p)
	}
	h.keepAnswersBack()
	return terms{&expr.Verdict{Kind: expr.VerdictGoto, Chain: hungChain}}, err
}

func (h hungRules) noteAnnouncements(p port) {
	const etherSource = 6
	chain := h.table.conn.AddChain(&nftables.Chain{
		Table: h.table.Table, Type: nftables.ChainTypeFilter, Name: "ingress-" + p.name, Device: p.name,
		Hooknum: nftables.ChainHookIngress, Priority: nftables.ChainPriorityFilter,
	})
	rule := func(parts ...terms) { h.table.addRule(chain, parts...) }
	source := terms{&expr.Payload{
		DestRegister: 1, Base: expr.PayloadBaseLLHeader, Offset: etherSource, Len: uint32(len(p.mac)),
	}}
	isForeign := slices.Concat(source, notIn(h.ownMACs))
	rule(meta(expr.MetaKeyPROTOCOL), in(h.table.alive), verdict(expr.VerdictAccept))
	for _, vips := range []*nftables.Set{h.fenced4.Set, h.answered4.Set} {
		rule(isARP, isForeign, field(arpTarget, 4), in(vips), field(arpSender, 4), in(vips), addTo(h.yielded4))
	}
	for _, vips := range []*nftables.Set{h.fenced6.Set, h.answered6.Set} {
		rule(icmpType, is(advertisement), field(ndpFlags, 1), hasNoneOf(solicitedFlag), isForeign,
			field(ndpTarget, 16), in(vips), addTo(h.yielded6))
	}
}

// keepAnswersBack lets announcements pass, since only a kube-vip that still runs makes them.
func (h hungRules) keepAnswersBack() {
	chain := h.table.conn.AddChain(&nftables.Chain{Table: h.table.Table, Name: hungChain})
	h.table.addRule(chain, isARPReply, field(arpSender, 4), in(h.yielded4), field(arpTarget, 4), notIn(h.yielded4),
		discard)
	h.table.addRule(chain, icmpType, is(advertisement), field(ndpFlags, 1), hasAnyOf(solicitedFlag),
		field(ndpTarget, 16), in(h.yielded6), discard)
}

// addTo puts the loaded value into a set for a lifetime, from now.
func addTo(set *nftables.Set) terms {
	return terms{&expr.Dynset{
		SrcRegKey: 1, SetName: set.Name, SetID: set.ID, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: lifetime,
	}}
}
