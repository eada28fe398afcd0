package snapshot

import (
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Stranded returns a Service whose VIP the VIPPolicies allow some node now, and would allow none if one more were
// applied, or nil. The Services' own rules do not count, or a tenant could veto a policy.
func (s *Snapshot) Stranded(policy *placement.VIPPolicy) *Service {
	if len(policy.Rules) == 0 {
		return nil
	}
	s.takeInLabels()
	t := s.Topology()
	// Most VIPs have the same rules, and each answer costs a look at every node.
	answers := map[string]bool{}
	allowAnyNode := func(policies []*placement.VIPPolicy) bool {
		rules := placement.Policy{}.Under(policies).Rules
		key := placement.DescribeRules(rules)
		if _, known := answers[key]; !known {
			answers[key] = s.AllowsAnyNode(rules)
		}
		return answers[key]
	}
	isEarlierVersion := func(other *placement.VIPPolicy) bool { return other.Name == policy.Name }
	judged := map[Key]bool{}
	for _, object := range s.services.List() {
		service := object.(*Service)
		if judged[service.Key] || len(s.vipsOf(service)) == 0 || !s.matches(policy, service) || !t.IsKubeVips(service) {
			continue
		}
		var inForce []*placement.VIPPolicy
		for _, sharer := range s.sharers(t, service) {
			judged[sharer.Key] = true
			for _, other := range sharer.Policies {
				if !slices.Contains(inForce, other) {
					inForce = append(inForce, other)
				}
			}
		}
		proposed := append(slices.DeleteFunc(slices.Clone(inForce), isEarlierVersion), policy)
		if allowAnyNode(inForce) && !allowAnyNode(proposed) {
			return service
		}
	}
	return nil
}
