package snapshot

import (
	"cmp"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

type node struct {
	placement.Node
	hostname string
	kubelet  string
}

// Topology is the immutable part of a View that all Services share.
type Topology struct {
	Nodes *placement.Nodes
	Fleet *kubevip.Fleet
	State record.State

	kubelets   map[string]string
	byIdentity map[string]string
}

// Kubelet returns the host and port of a node's kubelet, or "" if the node has no address.
func (t *Topology) Kubelet(node string) string { return t.kubelets[node] }

// NodeOf returns the node that a Lease holder's identity stands for, or "".
func (t *Topology) NodeOf(identity string) string {
	identity = strings.ToLower(identity)
	if _, exact := t.Nodes.Get(identity); exact {
		return identity
	}
	if node := cmp.Or(t.byIdentity[identity], t.Nodes.Resolve(identity)); node != "" {
		return node
	}
	if _, found := t.Nodes.Get(shortName(identity)); found {
		return shortName(identity)
	}
	return ""
}

// Timings returns the timings of a node's kube-vip, given what a Lease has shown.
func (t *Topology) Timings(node string, seen kubevip.Timings) kubevip.Timings {
	settings := t.State.Settings
	override := kubevip.Timings{RenewDeadline: settings.RenewDeadline.Duration, RetryPeriod: settings.RetryPeriod.Duration}
	return kubevip.InferTimings(override, t.Fleet.On(node), seen)
}

func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

// Topology returns the nodes, kube-vip's pods and the balancer's State.
func (c *Cluster) Topology() *Topology {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.currentTopology()
}

func (c *Cluster) currentTopology() *Topology {
	if c.topology != nil {
		return c.topology
	}
	t := &Topology{
		Fleet:      kubevip.NewFleet(slices.DeleteFunc(slices.Collect(maps.Values(c.instances)), c.isImpostor)),
		State:      c.state,
		kubelets:   make(map[string]string, len(c.nodes)),
		byIdentity: map[string]string{},
	}
	nodes := make([]placement.Node, 0, len(c.nodes))
	for name, node := range c.nodes {
		node.KubeVipAbsent = t.Fleet.AbsentFrom(name)
		_, node.Benched = c.state.Silent[name]
		nodes = append(nodes, node.Node)
		t.kubelets[name] = node.kubelet
		t.addIdentity(strings.ToLower(cmp.Or(t.Fleet.On(name).Identity, node.hostname)), name)
	}
	t.Nodes = placement.NewNodes(nodes)
	c.topology = t
	return t
}

func (t *Topology) addIdentity(identity, node string) {
	if _, ambiguous := t.byIdentity[identity]; ambiguous || identity == "" {
		node = ""
	}
	t.byIdentity[identity] = node
}

func (c *Cluster) outdateTopology() {
	c.topology = nil
	// A Service without a plan has been announced already and not looked at since.
	for _, plan := range c.planOfService {
		c.discard(plan)
	}
}

func (c *Cluster) updateNode(object *corev1.Node, exists bool) {
	known, was := c.nodes[object.Name]
	current := readNode(object)
	switch {
	case !exists:
		delete(c.nodes, object.Name)
		delete(c.lives, object.Name)
	case was && reflect.DeepEqual(known, current):
		return
	default:
		c.nodes[object.Name] = current
	}
	c.outdateTopology()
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
		switch address.Type {
		case corev1.NodeInternalIP:
			n.kubelet = net.JoinHostPort(address.Address, port)
		case corev1.NodeHostName:
			n.hostname = address.Address
		default:
		}
	}
	return n
}

func (c *Cluster) updateInstance(key Key, pod *corev1.Pod, exists bool) {
	known, was := c.instances[key]
	if !exists || pod.Spec.NodeName == "" || !kubevip.IsPod(pod) {
		if was {
			delete(c.instances, key)
			c.outdateTopology()
		}
		return
	}
	instance := kubevip.InstanceOf(pod)
	if instance == known {
		return
	}
	c.instances[key] = instance
	if instance.Account != "" {
		c.changed(c.stateKey)
	}
	if instance.ServesServices && !c.isImpostor(instance) {
		life := c.lives[instance.Node]
		life.HadPod = true
		c.lives[instance.Node] = life
	}
	c.outdateTopology()
}

func (c *Cluster) isImpostor(instance kubevip.Instance) bool {
	return instance.Account != "" && !slices.Contains(c.state.KubeVipAccounts, instance.Account)
}

// Accounts returns the accounts of the pods outside kube-system that look like kube-vip, sorted.
func (c *Cluster) Accounts() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	accounts := sets.New[string]()
	for _, instance := range c.instances {
		accounts.Insert(instance.Account)
	}
	return sets.List(accounts.Delete(""))
}

// SetKubeVipAccounts says which of the Accounts are kube-vip's.
func (c *Cluster) SetKubeVipAccounts(accounts []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	state.KubeVipAccounts = accounts
	c.setState(state)
}
