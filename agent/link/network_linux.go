package link

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	// lifetime outlasts one missed renewal. The kernel is up to a second late in removing an address.
	lifetime = 3*agent.RenewInterval - time.Second
	// renewAfter spares the kernel a write at each call of Enforce.
	renewAfter = agent.RenewInterval / 4
)

// Network implements agent.Network in the network namespace of the thread that calls it.
type Network struct {
	watcher   *watcher
	responder *responder
	fence     fence
	forward   [2]forwarder
	groups    groups
	copies    copies

	// named and isVIP are from the last call of Links.
	named []string
	isVIP func(netip.Addr) bool
	view  view
	// enforced is in force on the interfaces of enforcedOn, unless failed is set.
	enforced   decide.Plan
	enforcedOn view
	// copiesSeen are the copies that the node had when they were last kept.
	copiesSeen    map[located]bool
	failed        bool
	renewedAt     time.Time
	answerFailure error
}

var _ agent.Network = (*Network)(nil)

// Open needs NET_ADMIN and NET_RAW. It puts nothing into force.
func Open(log logr.Logger) (*Network, error) {
	if err := checkCapabilities(); err != nil {
		return nil, err
	}
	watcher, err := watch(log)
	if err != nil {
		return nil, fmt.Errorf("watching the interfaces: %w", err)
	}
	return &Network{
		watcher: watcher, responder: newResponder(log), fence: fence{unsupported: probeFence()},
		forward: [2]forwarder{{family: ipv4}, {family: ipv6}},
		groups:  groups{joined: map[group]*groupSocket{}},
		copies:  copies{watcher: watcher, renewedAt: map[located]time.Time{}},
		isVIP:   func(netip.Addr) bool { return false },
	}, nil
}

// Links implements agent.Network.
func (n *Network) Links(named []string, isVIP func(netip.Addr) bool) ([]record.Link, map[netip.Addr]bool, error) {
	n.named, n.isVIP = slices.Clone(named), isVIP
	if err := n.look(); err != nil {
		return nil, nil, err
	}
	return n.view.links, n.view.present(), nil
}

func (n *Network) look() error {
	snapshot, err := n.watcher.snapshot(n.named)
	if err != nil {
		return fmt.Errorf("reading the interfaces: %w", err)
	}
	n.view = newView(snapshot, n.isVIP, n.view)
	return nil
}

// LinksChanged implements agent.Network.
func (n *Network) LinksChanged() <-chan struct{} { return n.watcher.changed }

// CannotFence implements agent.Network.
func (n *Network) CannotFence() string {
	if err := errors.Join(n.fence.unsupported, n.fence.failure); err != nil {
		return err.Error()
	}
	return ""
}

// CannotAnswer implements agent.Network.
func (n *Network) CannotAnswer() string {
	if n.answerFailure != nil && len(n.enforced.Answer) > 0 {
		return n.answerFailure.Error()
	}
	return ""
}

// Enforce implements agent.Network. A part that fails holds up no other, and is tried again at the next call.
func (n *Network) Enforce(plan decide.Plan) error {
	var errs []error
	if n.watcher.stale.Load() {
		errs = append(errs, n.look())
	}
	now := time.Now()
	renew := now.Sub(n.renewedAt) >= renewAfter
	changed := n.failed || !n.view.enforcesLike(n.enforcedOn) || !slices.Equal(plan.Answer, n.enforced.Answer) ||
		!slices.Equal(plan.Fence, n.enforced.Fence) || !maps.Equal(plan.Forward, n.enforced.Forward)
	if renew {
		n.renewedAt = now
	}
	if changed {
		errs = append(errs, n.apply(plan, n.renewedAt.Add(lifetime)))
	}
	copiesNeedWork := n.copies.unfinished || !maps.Equal(n.view.copies, n.copiesSeen)
	if changed || renew || copiesNeedWork {
		errs = append(errs, n.keepCopies(plan))
	}
	if renew {
		n.responder.renew(now.Add(lifetime))
		errs = append(errs, n.fence.renew(), n.forward[0].renew(), n.forward[1].renew())
	}
	err := errors.Join(errs...)
	n.failed = err != nil
	return err
}

func (n *Network) apply(plan decide.Plan, until time.Time) error {
	n.enforced = decide.Plan{
		Answer: slices.Clone(plan.Answer), Fence: slices.Clone(plan.Fence), Forward: maps.Clone(plan.Forward),
	}
	n.enforcedOn = n.view
	// An answer draws traffic, so the rules for that traffic come first.
	rulesErr := errors.Join(
		n.forward[0].set(plan.Forward, n.view), n.forward[1].set(plan.Forward, n.view),
		n.fence.set(plan.Fence, n.view.ports),
	)
	n.answerFailure = errors.Join(n.responder.set(plan, n.view, until), n.groups.set(plan.Answer, n.view))
	return errors.Join(rulesErr, n.answerFailure)
}

func (n *Network) keepCopies(plan decide.Plan) error {
	n.copiesSeen = n.view.copies
	err := n.copies.keep(plan, n.view)
	if n.copies.unfinished && err == nil {
		signal(n.watcher.changed) // has the agent call Enforce again, once it has announced
	}
	return err
}

// Announce implements agent.Network.
func (n *Network) Announce(a decide.Announcement) error {
	port, found := n.view.port(cmp.Or(a.Interface, n.view.vips[a.IP].on))
	if !found {
		return fmt.Errorf("announcing %s: no Ethernet interface %q", a.IP, a.Interface)
	}
	frame, err := familyOf(a.IP).announcement(port.mac, a.IP, a.AsReply)
	if err == nil {
		err = n.responder.send(port, familyOf(a.IP), frame)
	}
	return wrap(err, "announcing %s on %s", a.IP, port.name)
}

// Ask implements agent.Network.
func (n *Network) Ask(a decide.Address) error {
	a.Interface = cmp.Or(a.Interface, n.view.vips[a.IP].on)
	port, found := n.view.port(a.Interface)
	family := familyOf(a.IP)
	if !found || !port.sender(family).IsValid() {
		return fmt.Errorf("asking for %s: the node has no address of that family on %q", a.IP, a.Interface)
	}
	frame, err := family.question(port.mac, port.sender(family), a.IP)
	if err == nil {
		err = n.responder.send(port, family, frame)
	}
	return wrap(err, "asking for %s on %s", a.IP, port.name)
}

// Claims implements agent.Network. It also covers the VIPs that are present, so that a lifted fence can return.
// For an address that is neither answered nor present it may deliver only the answers to Ask.
func (n *Network) Claims() <-chan decide.Claim { return n.responder.claims }

// Close implements agent.Network.
func (n *Network) Close() error {
	n.responder.close()
	var errs []error
	// The copies are all that two agents share. If the other does not renew them, they expire.
	if !n.fence.mayHaveSibling() {
		errs = append(errs, n.look(), n.copies.removeAll(n.view))
	}
	return errors.Join(append(errs,
		n.forward[0].close(), n.forward[1].close(), n.fence.close(), n.groups.close(), n.watcher.close())...)
}

func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}
