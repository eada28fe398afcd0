package snapshot

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Topology is the immutable part of a View that all Services share.
type Topology struct {
	Nodes *placement.Nodes
	Fleet *kubevip.Fleet
	State *record.State

	hosts      map[string]host
	byIdentity map[string]string
	addresses  sets.Set[string]
	agents     map[string]*record.Host
	hadPod     sets.Set[string]

	generation, nodeChanges, rankChanges int64
}

type node struct {
	placement.Node
	host
	addresses []string
}

type host struct{ name, kubelet string }

// Kubelet returns the host and port of a node's kubelet, or "" if the node has no address.
func (t *Topology) Kubelet(node string) string { return t.hosts[node].kubelet }

// HadPod reports whether a kube-vip pod has ever been seen on a node.
func (t *Topology) HadPod(node string) bool { return t.hadPod.Has(node) }

// NodeOf returns the node that a Lease holder's identity stands for, or "".
func (t *Topology) NodeOf(identity string) string {
	identity = strings.ToLower(identity)
	if _, exact := t.hosts[identity]; exact {
		return identity
	}
	if node := cmp.Or(t.byIdentity[identity], t.Nodes.Resolve(identity)); node != "" {
		return node
	}
	if _, found := t.hosts[shortName(identity)]; found {
		return shortName(identity)
	}
	return ""
}

// Timings returns the timings of a node's kube-vip, given what a Lease has shown.
func (t *Topology) Timings(node string, seen kubevip.Timings) kubevip.Timings {
	flags := t.State.Settings
	override := kubevip.Timings{RenewDeadline: flags.RenewDeadline.Duration, RetryPeriod: flags.RetryPeriod.Duration}
	return kubevip.InferTimings(override, t.Fleet.On(node), seen)
}

func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

func (s *Snapshot) state() *record.State {
	if s.ownState != nil {
		return cmp.Or(s.ownState(), s.published.Load())
	}
	return s.published.Load()
}

// Topology returns the nodes, kube-vip's pods and the balancer's State.
func (s *Snapshot) Topology() *Topology {
	s.topologyMu.Lock()
	defer s.topologyMu.Unlock()
	if t := s.topology; t == nil || t.nodeChanges != s.nodeChanges.Load() || t.State != s.state() {
		s.topology = s.readTopology(cmp.Or(t, &Topology{}))
		s.dropOldPlans(s.topology)
	}
	return s.topology
}

func (s *Snapshot) readTopology(before *Topology) *Topology {
	t := &Topology{
		State: s.state(), nodeChanges: s.nodeChanges.Load(), rankChanges: s.rankChanges.Load(),
		generation: before.generation + 1,
		hosts:      map[string]host{}, byIdentity: map[string]string{},
		agents:    map[string]*record.Host{},
		addresses: sets.New[string](), hadPod: sets.New[string](),
	}
	var instances []kubevip.Instance
	for _, account := range append([]string{""}, t.State.KubeVipAccounts...) {
		for _, pod := range s.pods.Find(byAccount, account) {
			instances = append(instances, kubevip.InstanceOf(pod))
		}
	}
	t.Fleet = kubevip.NewFleet(instances)
	var nodes []placement.Node
	for _, object := range s.nodes.List() {
		n := readNode(object.(*corev1.Node))
		n.KubeVipAbsent = t.Fleet.AbsentFrom(n.Name)
		_, n.Silent = t.State.Silent[n.Name]
		if agent := s.agents.host(n.Name); agent != nil && !t.State.Settings.NoAgents {
			t.agents[n.Name] = agent
			n.DownLinks = t.downLinks(n.Name)
			// The Node's status may leave out those of its other networks.
			for _, link := range agent.Links {
				for _, own := range link.Addresses {
					t.addresses.Insert(own.Addr().String())
				}
			}
		}
		call(s.suppose, &n.Node)
		nodes, t.hosts[n.Name] = append(nodes, n.Node), n.host
		t.addresses.Insert(n.addresses...)
		pod := t.Fleet.On(n.Name)
		t.addIdentity(strings.ToLower(cmp.Or(pod.Identity, n.name)), n.Name)
		if pod.ServesServices || before.HadPod(n.Name) {
			t.hadPod.Insert(n.Name)
		}
		// From now on it is the pod that says whether kube-vip runs there.
		if pod.ServesServices && !before.HadPod(n.Name) && s.suppose == nil {
			s.leases.forgetNode(n.Name)
		}
	}
	t.Nodes = placement.NewNodes(nodes)
	return t
}

func (t *Topology) addIdentity(identity, node string) {
	if _, ambiguous := t.byIdentity[identity]; ambiguous || identity == "" {
		node = ""
	}
	t.byIdentity[identity] = node
}

func readNode(object *corev1.Node) node {
	n := node{Node: placement.Node{
		Name:       object.Name,
		Labels:     object.Labels,
		Cordoned:   object.Spec.Unschedulable,
		Evacuating: placement.Evacuating(object.Annotations),
	}}
	if n.Evacuating {
		n.EvacuatedBy = object.Annotations[placement.EvacuateKey]
	}
	for _, condition := range object.Status.Conditions {
		holds := condition.Status == corev1.ConditionTrue
		n.Ready = n.Ready || holds && condition.Type == corev1.NodeReady
		n.NetworkUnavailable = n.NetworkUnavailable || holds && condition.Type == corev1.NodeNetworkUnavailable
	}
	const defaultKubeletPort = 10250
	port := strconv.Itoa(int(cmp.Or(object.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort)))
	for _, address := range slices.Backward(object.Status.Addresses) {
		n.addresses = append(n.addresses, address.Address)
		switch address.Type {
		case corev1.NodeInternalIP:
			n.kubelet = net.JoinHostPort(address.Address, port)
		case corev1.NodeHostName:
			n.name = address.Address
		default:
		}
	}
	return n
}
