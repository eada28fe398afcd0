package snapshot

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// This file is about an address that a Service asks for, and that its status does not list. Either kube-vip has yet to
// take it up, or another controller has overwritten the status. In the second case kube-vip goes on serving the
// address, so it stays the Service's VIP. The stored VIPAssignment tells the two apart, and no tenant can write that.

// Unlisted returns the addresses that a LoadBalancer asks for, and does not have in its status.
func (s *Service) Unlisted() []netip.Addr {
	if s.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil
	}
	return s.ips[len(s.Served):]
}

func (s *Service) unlistedNames() []string { return assignmentNames(s.Unlisted()) }

func (s *Service) asksFor(address netip.Addr) bool {
	return slices.Contains(s.Addresses, address.String())
}

// Retained returns those of a Service's Unlisted addresses that a VIPAssignment shows it to have had.
func (s *Snapshot) Retained(service *Service) (addresses []netip.Addr) {
	for _, address := range service.Unlisted() {
		if s.isAssigned(v1alpha1.AssignmentName(address), service) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// retainers returns the Services that have Retained the address of this name.
func (s *Snapshot) retainers(name string) []*Service {
	onlyAsks := func(service *Service) bool { return !s.isAssigned(name, service) }
	return slices.DeleteFunc(s.services.Find(byUnlisted, name), onlyAsks)
}

func (s *Snapshot) isAssigned(name string, service *Service) bool {
	isService := func(named v1alpha1.ServiceReference) bool { return named.UID == service.UID }
	return slices.ContainsFunc(s.assignments.Find(byAddress, name), func(a *v1alpha1.VIPAssignment) bool {
		return slices.ContainsFunc(a.Spec.Services, isService)
	})
}

// vipsOf returns the addresses that kube-vip serves for a Service.
func (s *Snapshot) vipsOf(service *Service) []netip.Addr {
	vips := s.Retained(service)
	if len(vips) == 0 {
		return service.Served
	}
	// The status is another controller's, and so is any address in it that the Service does not ask for.
	for _, address := range service.Served {
		if service.asksFor(address) {
			vips = append(vips, address)
		}
	}
	return vips
}
