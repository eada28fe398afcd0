package decide

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// Screen keeps from an Agent what no balancer would have written: a VIPAssignment that is not named after its first
// address, and an address that is a node's or another VIP's. To fence one of those would take it off the network.
//
// Each change returns the names of the VIPAssignments for which Obeyed may have a new answer.
type Screen struct {
	stored map[string]*v1alpha1.VIPAssignment
	// listedBy has, for each address, the names of the assignments that list it, in the order in which they began to.
	listedBy map[netip.Addr][]string
	own      map[netip.Addr]bool
}

// NewScreen returns one that knows no assignment.
func NewScreen() *Screen {
	return &Screen{stored: map[string]*v1alpha1.VIPAssignment{}, listedBy: map[netip.Addr][]string{}}
}

// Names returns those of all assignments.
func (s *Screen) Names() []string { return slices.Collect(maps.Keys(s.stored)) }

// Has reports whether an assignment is stored.
func (s *Screen) Has(name string) bool { return s.stored[name] != nil }

// Set takes in a new or changed assignment, which the caller must not change afterwards.
func (s *Screen) Set(assignment *v1alpha1.VIPAssignment) (affected []string) {
	before := s.stored[assignment.Name]
	s.stored[assignment.Name] = assignment
	return s.relist(assignment.Name, listedIn(before), listedIn(assignment))
}

// Delete forgets an assignment.
func (s *Screen) Delete(name string) (affected []string) {
	before := s.stored[name]
	delete(s.stored, name)
	return s.relist(name, listedIn(before), nil)
}

// SetOwnAddresses says which addresses are this node's.
func (s *Screen) SetOwnAddresses(own map[netip.Addr]bool) (affected []string) {
	for _, ip := range differences(s.own, own) {
		affected = append(affected, s.listedBy[ip]...)
	}
	s.own = own
	return sortedOnce(affected)
}

func (s *Screen) relist(name string, before, after map[netip.Addr]bool) (affected []string) {
	affected = []string{name}
	for _, ip := range differences(before, after) {
		names := slices.DeleteFunc(s.listedBy[ip], func(other string) bool { return other == name })
		affected = append(affected, names...)
		if after[ip] {
			names = append(names, name)
		}
		s.listedBy[ip] = names
		if len(names) == 0 {
			delete(s.listedBy, ip)
		}
	}
	return sortedOnce(affected)
}

// Obeyed returns an assignment with only the addresses that are its to decide on, or nil if there are none.
// The faults say what is wrong with it.
func (s *Screen) Obeyed(name string) (obeyed *v1alpha1.VIPAssignment, faults []string) {
	stored := s.stored[name]
	if stored == nil {
		return nil, nil
	}
	for _, fault := range stored.Faults {
		faults = append(faults, fault.String())
	}
	if !stored.IsNamedAfterItsAddress() {
		return nil, faults
	}
	obeyed = new(*stored)
	obeyed.Spec.Addresses = nil
	ofNodes := nodeAddresses(stored.Spec)
	for _, text := range stored.Spec.Addresses {
		if why := s.whyNotOf(name, text, ofNodes); why != "" {
			faults = append(faults, fmt.Sprintf("spec.addresses: %.50q is ignored, because it %s", text, why))
		} else {
			obeyed.Spec.Addresses = append(obeyed.Spec.Addresses, text)
		}
	}
	if len(obeyed.Spec.Addresses) == 0 {
		return nil, faults
	}
	return obeyed, faults
}

// whyNotOf says why an address that an assignment lists is not its own, or returns "".
func (s *Screen) whyNotOf(name, address string, ofNodes []netip.Addr) string {
	ip, err := netip.ParseAddr(address)
	switch {
	case err != nil || ip.Zone() != "" || ip.Is4In6() || ip.IsMulticast() || ip.IsUnspecified():
		return "is no address of a host"
	case s.own[ip] || slices.Contains(ofNodes, ip):
		return "is a node's own"
	case s.ownerOf(ip) != name:
		return "belongs to VIPAssignment " + s.ownerOf(ip)
	}
	return ""
}

// ownerOf returns the assignment that is named after an address, or else the one that listed it first.
func (s *Screen) ownerOf(ip netip.Addr) string {
	if name := v1alpha1.AssignmentName(ip); slices.Contains(s.listedBy[ip], name) {
		return name
	}
	return s.listedBy[ip][0]
}

func listedIn(assignment *v1alpha1.VIPAssignment) map[netip.Addr]bool {
	if assignment == nil || !assignment.IsNamedAfterItsAddress() {
		return nil
	}
	listed := map[netip.Addr]bool{}
	for _, ip := range parse(assignment.Spec.Addresses) {
		listed[ip] = true
	}
	return listed
}

// nodeAddresses are those that the assignment itself gives for nodes. What other assignments give does not count, or
// one bad object could have another's VIP ignored.
func nodeAddresses(spec v1alpha1.VIPAssignmentSpec) []netip.Addr {
	addresses := parse(spec.Witnesses)
	for _, link := range spec.Links {
		addresses = append(addresses, parse(link.Addresses)...)
	}
	return addresses
}

// differences returns the addresses that are in only one of two sets.
func differences(a, b map[netip.Addr]bool) []netip.Addr {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	return slices.DeleteFunc(all, func(ip netip.Addr) bool { return a[ip] == b[ip] })
}

func sortedOnce(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
