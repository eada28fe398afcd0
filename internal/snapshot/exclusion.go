package snapshot

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// Exclusion says why a Service that asks to be placed is left to kube-vip alone.
type Exclusion struct {
	Reason ExclusionReason
	Detail string
}

// ExclusionReason is the reason of the Event that reports an Exclusion.
type ExclusionReason string

// Why a Service is left alone.
const (
	NotLoadBalancer      ExclusionReason = "NotLoadBalancer"
	IgnoredByKubeVip     ExclusionReason = "IgnoredByKubeVip"
	OtherClass           ExclusionReason = "OtherLoadBalancerClass"
	RefusedByKubeVip     ExclusionReason = "RefusedByKubeVip"
	EveryNodeAdvertises  ExclusionReason = "EveryNodeAdvertises"
	ControlPlaneVIP      ExclusionReason = "ControlPlaneVIP"
	InvalidAnnotation    ExclusionReason = "InvalidAnnotation"
	OverLimit            ExclusionReason = "OverLimit"
	ForeignLease         ExclusionReason = "ForeignLease"
	UnknownRecordVersion ExclusionReason = "UnknownRecordVersion"
)

func exclude(reason ExclusionReason, format string, args ...any) *Exclusion {
	return &Exclusion{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// IsKubeVips reports whether kube-vip serves a Service.
func (t *Topology) IsKubeVips(service *Service) bool { return t.notKubeVips(service) == nil }

// notKubeVips explains why kube-vip does not serve a Service, if it does not.
func (t *Topology) notKubeVips(service *Service) *Exclusion {
	remove := func(key string) string {
		return fmt.Sprintf("run: kubectl -n %s annotate service %s %s-", service.Namespace, service.Name, key)
	}
	switch class, refusal := service.Spec.LoadBalancerClass, t.Fleet.For(service.Service).Refusal; {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return exclude(NotLoadBalancer, "the Service is not of type LoadBalancer, so it has no VIP")
	case kubevip.Ignores(service.Service):
		return exclude(IgnoredByKubeVip, "the Service has the annotation %s", kubevip.IgnoreKey)
	case refusal == kubevip.WrongClass && class == nil:
		return exclude(OtherClass, "kube-vip serves only Services that have its loadBalancerClass")
	case refusal == kubevip.WrongClass:
		return exclude(OtherClass, "loadBalancerClass %q is not kube-vip's", *class)
	case refusal == kubevip.LocalLeaseName:
		return exclude(RefusedByKubeVip, "kube-vip does not serve a Service that has %s under policy Local; %s",
			kubevip.LeaseNameKey, remove(kubevip.LeaseNameKey))
	case refusal == kubevip.ForcedElection:
		return exclude(RefusedByKubeVip, "kube-vip serves a Service that has %s only with svc_election off and "+
			"per_service_election_on_demand on; %s", kubevip.ForceElectionKey, remove(kubevip.ForceElectionKey))
	}
	return nil
}

// untouchable explains why Services that are placed as one must not be moved, if they must not.
func (s *Snapshot) untouchable(t *Topology, members []*Service) *Exclusion {
	for _, member := range members {
		if exclusion := s.untouchableService(t, member); exclusion != nil {
			if len(members) > 1 {
				exclusion.Detail = fmt.Sprintf("Service %s shares this VIP, and %s", member.Name, exclusion.Detail)
			}
			return exclusion
		}
	}
	return nil
}

func (s *Snapshot) untouchableService(t *Topology, service *Service) *Exclusion {
	key, apiServer := service.Lease, Key{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
	foreign := func(format string, args ...any) *Exclusion {
		return exclude(ForeignLease, kubevip.LeaseNameKey+" names "+format, args...)
	}
	switch lease := s.Lease(key); {
	// A policy's hard rule must not yield to a typo, so there the rest applies.
	case service.Fault.Key != "" && len(service.Policies) == 0:
		return exclude(InvalidAnnotation, "an annotation does not parse: %s", service.Fault)
	case service.Key == apiServer || t.Fleet.HasControlPlaneVIP(service.Addresses):
		return exclude(ControlPlaneVIP, "the address is the API server's own")
	case t.Fleet.For(service.Service).Only(kubevip.NoElection):
		return exclude(EveryNodeAdvertises, "kube-vip holds no election in %s mode, so every node advertises the VIP",
			t.Fleet.For(service.Service).Like("").Mode)
	case t.Fleet.IsGlobalLease(key.Name):
		return foreign("kube-vip's global Lease %q", key.Name)
	case key.Namespace == corev1.NamespaceNodeLease || key == s.StateKey():
		return foreign("%q, which is no Service's Lease", key)
	case !t.mayUse(service, key):
		return foreign("%q in another namespace, which the balancer's --lease-namespaces does not allow", key)
	case key.Namespace != service.Namespace && s.leaseOwner(key) != service.Namespace:
		return foreign("%q, which a Service of another namespace uses", key)
	case lease != nil && lease.Record.Version.IsLater():
		return exclude(UnknownRecordVersion, "a later release wrote Lease %s: upgrade, or remove its annotation %s",
			key, record.Key)
	}
	return nil
}

// mayUse reports whether a Lease lies in a namespace in which a Service may have its own.
func (t *Topology) mayUse(service *Service, lease Key) bool {
	return lease.Namespace == service.Namespace || slices.Contains(t.State.Settings.LeaseNamespaces, lease.Namespace)
}

// leaseOwner returns the one namespace whose Services may steer a Lease: its own, else the first to name it.
func (s *Snapshot) leaseOwner(lease Key) string {
	users := s.servicesBy(byLease, lease.String())
	isHome := func(user *Service) bool { return user.Namespace == lease.Namespace }
	if len(users) == 0 || slices.ContainsFunc(users, isHome) {
		return lease.Namespace
	}
	return users[0].Namespace
}
