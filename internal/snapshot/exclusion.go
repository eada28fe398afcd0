package snapshot

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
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
	NotLoadBalancer   ExclusionReason = "NotLoadBalancer"
	IgnoredByKubeVip  ExclusionReason = "IgnoredByKubeVip"
	OtherClass        ExclusionReason = "OtherLoadBalancerClass"
	ControlPlaneVIP   ExclusionReason = "ControlPlaneVIP"
	InvalidAnnotation ExclusionReason = "InvalidAnnotation"
	ForeignLease      ExclusionReason = "ForeignLease"
)

func exclude(reason ExclusionReason, format string, args ...any) *Exclusion {
	return &Exclusion{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// notKubeVips explains why kube-vip does not serve a Service, if it does not.
func (c *Cluster) notKubeVips(service *Service) *Exclusion {
	switch {
	case !service.loadBalancer:
		return exclude(NotLoadBalancer, "the Service is not of type LoadBalancer, so it has no VIP")
	case service.ignored:
		return exclude(IgnoredByKubeVip, "the Service has the annotation %s", kubevip.IgnoreKey)
	case !c.currentTopology().Fleet.ServesClass(service.class):
		return exclude(OtherClass, "loadBalancerClass %q is not kube-vip's", *service.class)
	}
	return nil
}

// untouchable explains why Services that are placed as one must not be moved, if they must not.
func (c *Cluster) untouchable(members []*Service) *Exclusion {
	for _, member := range members {
		if exclusion := c.untouchableService(member); exclusion != nil {
			if len(members) > 1 {
				exclusion.Detail = fmt.Sprintf("Service %s shares this VIP, and %s", member.Key.Name, exclusion.Detail)
			}
			return exclusion
		}
	}
	return nil
}

func (c *Cluster) untouchableService(service *Service) *Exclusion {
	topology, lease := c.currentTopology(), service.Lease
	switch {
	case len(service.Faults) > 0:
		return exclude(InvalidAnnotation, "an annotation does not parse: %s", service.Faults[0])
	case service.Key == Key{Namespace: metav1.NamespaceDefault, Name: "kubernetes"} || topology.Fleet.HasControlPlaneVIP(service.Addresses):
		return exclude(ControlPlaneVIP, "the address is the API server's own")
	case topology.Fleet.IsGlobalLease(lease.Name):
		return exclude(ForeignLease, "%s names kube-vip's global Lease %q", kubevip.LeaseNameKey, lease.Name)
	case lease.Namespace == corev1.NamespaceNodeLease || lease == c.stateKey:
		return exclude(ForeignLease, "%s names %q, which is no Service's Lease", kubevip.LeaseNameKey, lease)
	case lease.Namespace == service.Key.Namespace:
		return nil
	case !slices.Contains(topology.State.Settings.LeaseNamespaces, lease.Namespace):
		return exclude(ForeignLease, "%s names %q in another namespace, which the balancer's --lease-namespaces does not allow", kubevip.LeaseNameKey, lease)
	case c.leaseOwner(lease) != service.Key.Namespace:
		return exclude(ForeignLease, "%s names %q, which a Service of another namespace uses", kubevip.LeaseNameKey, lease)
	}
	return nil
}

// leaseOwner returns the one namespace whose Services may steer a Lease: its own, else the first to name it.
func (c *Cluster) leaseOwner(lease Key) string {
	users := c.sorted(c.byLease[lease])
	if len(users) == 0 || slices.ContainsFunc(users, func(user *Service) bool { return user.Key.Namespace == lease.Namespace }) {
		return lease.Namespace
	}
	return users[0].Key.Namespace
}
