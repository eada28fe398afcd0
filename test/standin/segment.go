package standin

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Segment is a network in memory: it knows which nodes have each address. A node has one while its agent answers
// for it, or kube-vip has added it and it is not fenced. The zero value is ready to use.
type Segment struct {
	mu        sync.Mutex
	history   map[string][]Change
	announced map[string]string
	subnet    uint32
	ports     map[string]*port
	parted    map[[2]string]bool
}

// A Change says which nodes had an address from a moment on.
type Change struct {
	At      time.Time
	Holders []string
}

// Interface returns a node's interface on the segment.
func (s *Segment) Interface(node string) Interface {
	s.change(node, func(p *port) { p.dead = false })
	return segmentInterface{s, node, false}
}

// Holders returns the nodes that have the address now, sorted.
func (s *Segment) Holders(address string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.holders(address))
}

// History returns every change of the address's holders, oldest first.
func (s *Segment) History(address string) []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.history[address])
}

// Path returns the nodes in the order in which they took the address.
func (s *Segment) Path(address string) []string {
	var path, before []string
	for _, change := range s.History(address) {
		for _, node := range change.Holders {
			if !slices.Contains(before, node) {
				path = append(path, node)
			}
		}
		before = change.Holders
	}
	return path
}

// LastAnnouncer returns the node to which a client's ARP cache would point.
func (s *Segment) LastAnnouncer(address string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.announced[address]
}

// Unplug takes all of a node's addresses off the segment, as its death does.
func (s *Segment) Unplug(node string) {
	s.change(node, func(p *port) { p.dead, p.added, p.answered, p.fenced = true, map[netip.Addr]bool{}, nil, nil })
}

func (s *Segment) holders(address string) []string {
	if history := s.history[address]; len(history) > 0 {
		return history[len(history)-1].Holders
	}
	return nil
}

func (s *Segment) set(address, node string, holds bool) {
	holders := slices.Clone(s.holders(address))
	i, held := slices.BinarySearch(holders, node)
	switch {
	case holds == held:
		return
	case holds:
		holders = slices.Insert(holders, i, node)
	default:
		holders = slices.Delete(holders, i, i+1)
	}
	if s.history == nil {
		s.history = map[string][]Change{}
	}
	s.history[address] = append(s.history[address], Change{time.Now(), holders})
}

type segmentInterface struct {
	segment *Segment
	node    string
	second  bool
}

func (i segmentInterface) Sibling(name string) (sibling Interface, err error) {
	i.second = name == SecondInterfaceName
	i.segment.change(i.node, func(p *port) {
		if name != InterfaceName && (!i.second || !p.second.IsValid()) {
			err = fmt.Errorf("%s has no interface %q", i.node, name)
		}
	})
	return i, err
}

func (i segmentInterface) Add(address netip.Addr) error {
	i.put(address, true)
	return nil
}

func (i segmentInterface) Remove(address netip.Addr) error {
	i.put(address, false)
	return nil
}

func (i segmentInterface) Announce(address netip.Addr) error {
	i.put(address, true)
	i.segment.mu.Lock()
	defer i.segment.mu.Unlock()
	if p := i.segment.port(i.node); p.fenceless || !p.answered[address] {
		i.segment.announce(p, address)
	}
	return nil
}

func (i segmentInterface) put(address netip.Addr, added bool) {
	i.segment.mu.Lock()
	defer i.segment.mu.Unlock()
	if p := i.segment.port(i.node); p.added[address] != added {
		p.added[address], p.onSecond[address] = added, i.second
		i.segment.set(address.String(), i.node, p.holds(address))
		p.linksChanged()
	}
}
