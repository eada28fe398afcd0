package snapshot

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file puts each Service under the VIPPolicies that match it. The rest of the package sees only the result.

// Policy is a VIPPolicy as it is stored, and as it reads.
type Policy struct {
	*placement.VIPPolicy
	Object *v1alpha1.VIPPolicy
	Faults []placement.Fault
}

// Explain says what one of its Faults does to the policy.
func (p *Policy) Explain(fault placement.Fault) string {
	if p.Unmatchable {
		return "it matches no Service until it is corrected: " + fault.String()
	}
	return "it applies as far as it can be read: " + fault.String()
}

type policies struct {
	// resolving is held while Services are replaced, since the informers of three kinds do that.
	resolving sync.Mutex
	// byWeight is replaced, and never changed.
	byWeight atomic.Pointer[[]*Policy]
}

// serviceChange has nil for a Service that does not exist.
type serviceChange struct{ before, after *Service }

// Policies returns them all, heaviest first.
func (s *Snapshot) Policies() []*Policy { return ptr.Deref(s.policies.byWeight.Load(), nil) }

// Policy returns one, or nil.
func (s *Snapshot) Policy(name string) *Policy {
	all := s.Policies()
	if i := slices.IndexFunc(all, func(p *Policy) bool { return p.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// Under returns the Services that a policy matches, whoever serves them.
func (s *Snapshot) Under(policy string) []*Service { return s.services.Find(byPolicy, policy) }

// Read returns a Service that need not exist, under the policies that match it.
func (s *Snapshot) Read(object *corev1.Service) *Service { return s.resolve(readService(object)) }

func (s *Snapshot) matches(policy *placement.VIPPolicy, service *Service) bool {
	subject := placement.Subject{Addresses: service.ips, Labels: service.Labels}
	if policy.SelectsNamespaces() {
		subject.NamespaceLabels = cmp.Or(s.namespaces.Get(Key{Name: service.Namespace}), &corev1.Namespace{}).Labels
	}
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && policy.Matches(subject)
}

func (s *Snapshot) resolve(service *Service) *Service {
	var matching []*placement.VIPPolicy
	for _, policy := range s.Policies() {
		if s.matches(policy.VIPPolicy, service) {
			matching = append(matching, policy.VIPPolicy)
		}
	}
	return service.under(matching)
}

func (s *Service) under(policies []*placement.VIPPolicy) *Service {
	if slices.Equal(s.Policies, policies) {
		return s
	}
	resolved := *s
	resolved.Policies, resolved.Policy = policies, s.Own.Under(policies)
	return &resolved
}

func (s *Snapshot) serviceStored(before, after *Service) {
	s.policies.resolving.Lock()
	defer s.policies.resolving.Unlock()
	change := serviceChange{before: s.services.Get(cmp.Or(after, before).Key)}
	if after != nil {
		change.after = s.resolve(after)
	}
	s.replaceServices(change)
}

func (s *Snapshot) namespaceChanged(before, after *corev1.Namespace) {
	if after == nil || before != nil && maps.Equal(before.Labels, after.Labels) {
		return
	}
	s.policies.resolving.Lock()
	defer s.policies.resolving.Unlock()
	var changes []serviceChange
	for _, service := range s.services.Find(byNamespace, after.Name) {
		changes = append(changes, serviceChange{service, s.resolve(service)})
	}
	s.replaceServices(changes...)
}

// policyChanged matches each Service against this one policy, and leaves those alone that it never applies to.
func (s *Snapshot) policyChanged(before, after *v1alpha1.VIPPolicy) {
	s.policies.resolving.Lock()
	defer s.policies.resolving.Unlock()
	name := cmp.Or(after, before).Name
	defer call(s.listener.Load().Policy, name)
	was, is := s.Policy(name), (*Policy)(nil)
	all := slices.DeleteFunc(slices.Clone(s.Policies()), func(p *Policy) bool { return p == was })
	sameSpec := was != nil && after != nil && reflect.DeepEqual(was.Object.Spec, after.Spec) &&
		slices.Equal(was.Object.Faults, after.Faults)
	switch {
	case sameSpec:
		all = append(all, &Policy{was.VIPPolicy, after, was.Faults})
	case after != nil:
		is = &Policy{Object: after}
		is.VIPPolicy, is.Faults = placement.ParseVIPPolicy(after)
		all = append(all, is)
	}
	slices.SortFunc(all, func(a, b *Policy) int { return placement.ByWeight(a.VIPPolicy, b.VIPPolicy) })
	s.policies.byWeight.Store(&all)
	if sameSpec {
		return
	}

	var changes []serviceChange
	isThis := func(p *placement.VIPPolicy) bool { return p.Name == name }
	for _, object := range s.services.List() {
		service := object.(*Service)
		matches := is != nil && service.relevant() && s.matches(is.VIPPolicy, service)
		if !matches && !slices.ContainsFunc(service.Policies, isThis) {
			continue
		}
		matching := slices.DeleteFunc(slices.Clone(service.Policies), isThis)
		if matches {
			place, _ := slices.BinarySearchFunc(matching, is.VIPPolicy, placement.ByWeight)
			matching = slices.Insert(matching, place, is.VIPPolicy)
		}
		changes = append(changes, serviceChange{service, service.under(matching)})
	}
	s.replaceServices(changes...)
}

// Propose takes in a VIPPolicy or a Service as if it had been applied. It is for a Snapshot that nothing acts on.
func (s *Snapshot) Propose(object client.Object) {
	switch object := object.(type) {
	case *v1alpha1.VIPPolicy:
		s.policyChanged(nil, object)
	case *corev1.Service:
		service := readService(object)
		service.inAdmission = object.UID == ""
		s.serviceStored(nil, service)
	}
}

// rulesOf returns the hard rules of Services that move together, each once.
func rulesOf(members []*Service) (rules []placement.Rule) {
	if len(members) == 1 {
		return members[0].Policy.Rules
	}
	seen := sets.New[string]()
	for _, member := range members {
		for _, rule := range member.Policy.Rules {
			if !seen.Has(rule.Text) {
				seen.Insert(rule.Text)
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// leadOf returns the oldest Service that has a priority of its own, else the oldest that is to be placed, or nil.
func leadOf(members []*Service) *Service {
	for _, leads := range []func(*Service) bool{
		func(member *Service) bool { return len(member.Own.Priority) > 0 }, (*Service).OptedIn,
	} {
		if i := slices.IndexFunc(members, leads); i >= 0 {
			return members[i]
		}
	}
	return nil
}
