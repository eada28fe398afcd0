package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Preview returns the node for a Service that is about to be created, or "" if there is none. It takes the other
// VIPs of a spread group to stay where they are, so that admission waits for no plan.
func (s *Snapshot) Preview(object *corev1.Service) string {
	s.takeInLabels()
	t, service := s.Topology(), s.Read(object)
	service.inAdmission = true
	group := s.readGroup(t, service)
	if group.Lead == nil || group.Guest || group.excess[service] != nil {
		return ""
	}
	var others []string
	counted := sets.New(service.Addresses...)
	for _, name := range group.Lead.spreads() {
		for _, other := range s.services.Find(bySpread, name) {
			if !counted.HasAny(other.Addresses...) {
				counted.Insert(other.Addresses...)
				others = append(others, nodeOf(t, other, s.Lease(other.Lease)))
			}
		}
	}
	return placement.Decide(group.topology.Nodes, group.vip, t.State.Settings.Options, others...).Target
}

// WhyUnmatched describes the entries of a new priority that stand for no node.
func (s *Snapshot) WhyUnmatched(priority placement.Priority) []string {
	s.takeInLabels()
	return s.Topology().Nodes.WhyUnmatched(priority)
}

// AllowsAnyNode reports whether any node meets the hard rules of a new Service or VIPPolicy.
func (s *Snapshot) AllowsAnyNode(rules []placement.Rule) bool {
	s.takeInLabels()
	allowed, _ := s.Topology().Nodes.Split(rules)
	return len(allowed) > 0
}

// Sharers returns the other Services that would be placed as one with a Service, oldest first.
func (s *Snapshot) Sharers(object *corev1.Service) []*Service {
	service := readService(object)
	return slices.DeleteFunc(s.sharers(s.Topology(), service), func(member *Service) bool { return member == service })
}
