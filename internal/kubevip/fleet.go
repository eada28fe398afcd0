package kubevip

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Fleet is an immutable summary of all kube-vip pods.
type Fleet struct {
	byNode           map[string]Instance
	anyRunning       bool
	classes          sets.Set[string]
	globalLeases     sets.Set[string]
	controlPlaneVIPs sets.Set[string]
}

// NewFleet summarises instances. Their order does not matter.
func NewFleet(instances []Instance) *Fleet {
	f := &Fleet{
		byNode:           map[string]Instance{},
		classes:          sets.New("kube-vip.io/kube-vip-class"),
		globalLeases:     sets.New("plndr-svcs-lock", "plndr-cp-lock"),
		controlPlaneVIPs: sets.New[string](),
	}
	byPod := func(a, b Instance) int { return strings.Compare(a.Pod.String(), b.Pod.String()) }
	for _, instance := range slices.SortedFunc(slices.Values(instances), byPod) {
		f.globalLeases.Insert(unqualified(instance.ServicesLease), unqualified(instance.ControlPlaneLock))
		f.controlPlaneVIPs.Insert(instance.ControlPlaneVIP)
		if !instance.ServesServices {
			continue
		}
		f.classes.Insert(instance.Class)
		f.anyRunning = f.anyRunning || instance.Running
		if known, found := f.byNode[instance.Node]; !found || instance.Running && (!known.Running || known.ElectionOff) {
			f.byNode[instance.Node] = instance
		}
	}
	return f
}

func unqualified(lease string) string { return lease[strings.LastIndex(lease, "/")+1:] }

// On returns the kube-vip that serves Services on a node, or the zero Instance.
func (f *Fleet) On(node string) Instance { return f.byNode[node] }

// All returns the kube-vip of each node, in the order of the nodes' names.
func (f *Fleet) All() []Instance {
	return slices.SortedFunc(maps.Values(f.byNode), func(a, b Instance) int { return strings.Compare(a.Node, b.Node) })
}

// AbsentFrom reports whether kube-vip is known not to run on a node. With no pod running anywhere, nothing is known.
func (f *Fleet) AbsentFrom(node string) bool { return f.anyRunning && !f.byNode[node].Running }

// ElectionOff reports whether every kube-vip is known to have per-Service election off.
func (f *Fleet) ElectionOff() bool {
	for _, instance := range f.byNode {
		if !instance.ElectionOff {
			return false
		}
	}
	return len(f.byNode) > 0
}

// ServesClass reports whether a loadBalancerClass is kube-vip's.
func (f *Fleet) ServesClass(class *string) bool { return class == nil || f.classes.Has(*class) }

// IsGlobalLease reports whether a name is that of a Lease that governs all Services, or the control plane.
func (f *Fleet) IsGlobalLease(name string) bool { return f.globalLeases.Has(name) }

// HasControlPlaneVIP reports whether one of the addresses is the API server's.
func (f *Fleet) HasControlPlaneVIP(addresses []string) bool {
	return f.controlPlaneVIPs.HasAny(addresses...)
}
