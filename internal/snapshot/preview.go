package snapshot

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const notYetCreated = math.MaxInt64

// unborn reports whether the Service is still in admission, and so has no endpoints to be judged on.
func (s *Service) unborn() bool { return s.created == notYetCreated }

// Preview returns the node for a Service that is about to be created, or "" if there is none.
func (c *Cluster) Preview(object *corev1.Service) string {
	service := readService(object)
	service.created = notYetCreated
	c.mu.Lock()
	defer c.mu.Unlock()
	if group := c.makePlan(service).groups[service.Lease]; group != nil {
		return group.Decision.Target
	}
	return ""
}

// Sharers returns the other Services that would be placed as one with a Service, oldest first.
func (c *Cluster) Sharers(object *corev1.Service) []*Service {
	service := readService(object)
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(c.sharers(service), func(member *Service) bool { return member == service })
}
