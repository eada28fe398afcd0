package simulation

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	namespace        = "default"
	productNamespace = "kube-vip-balancer"
	heartbeatPeriod  = 10 * time.Second
	nodeGracePeriod  = 50 * time.Second
	mostNodes        = 4
)

// node counts the faults that are on it, since they may overlap.
type node struct {
	*world
	index                          int
	name, mac                      string
	ip                             netip.Addr
	clock                          nodeClock
	dead, cutOff, cordons          int
	kubeVipDown, unready, draining int
	notReady, everFaulty           bool
	// knownDead is set from when the balancers have marked it as silent until it is back.
	knownDead                       bool
	restarts                        int32
	diedAt                          time.Duration
	lastHeartbeat, nextHeartbeatDue time.Duration

	// The VIPs' network need not be the one that leads to the API server. A paused node is off both.
	paused, noCarrier, isolated int
	partitioned                 [mostNodes]int

	hasAgent, cannotFence               bool
	agents                              []*agent
	agentDown, agentFrozen, agentCutOff int
	assignmentLag, beatLag              time.Duration
	// answered and fenced are what an agent has put into force, which outlasts it. renewals counts their renewals.
	answered, fenced vipSet
	renewals         int
	// forbidden counts the faults under which the node lacks the label that the hard rule asks for.
	forbidden int
}

func (n *node) String() string { return n.name }

func (w *world) nodeAt(hostPort string) *node {
	return w.nodeWith(netip.MustParseAddrPort(hostPort).Addr())
}

func (n *node) stamp() *metav1.MicroTime {
	return &metav1.MicroTime{Time: n.clock.Now().Truncate(time.Microsecond)}
}

func (w *world) nodeNamed(name string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == name })]
}

func (n *node) electors() (own []*elector) {
	for _, v := range n.vips {
		for _, e := range v.electors {
			if e.node == n {
				own = append(own, e)
			}
		}
	}
	return own
}

func (n *node) podReady() bool   { return n.podServing() && n.draining == 0 }
func (n *node) podServing() bool { return n.unready == 0 && !n.notReady }

// serves reports whether a request that reaches the node is answered.
func (n *node) serves() bool {
	return n.podServing() || n.policy == corev1.ServiceExternalTrafficPolicyCluster
}

// kubelet sends heartbeats, and stands in for the controller that turns a silent node NotReady.
func (n *node) kubelet() {
	n.after(time.Second, n.kubelet)
	switch {
	case n.api.stalls+n.api.refusals > 0:
	case n.api.linkFrom(n) == up && n.now >= n.nextHeartbeatDue:
		n.lastHeartbeat, n.nextHeartbeatDue = n.now, n.now+heartbeatPeriod
		n.api.putLease(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: n.name},
			Spec:       coordinationv1.LeaseSpec{RenewTime: n.stamp()},
		})
		n.setNotReady(false)
	case n.api.linkFrom(n) != up && n.now-n.lastHeartbeat > nodeGracePeriod:
		n.setNotReady(true)
	}
}

func (n *node) setNotReady(notReady bool) {
	if n.notReady != notReady {
		n.logf("%s NotReady=%v", n.name, notReady)
		n.notReady = notReady
		n.changed()
	}
}

// changed publishes the node's state, and lets its processes react.
func (n *node) changed() {
	n.changes++
	ready := corev1.ConditionTrue
	if n.notReady {
		ready = corev1.ConditionUnknown
	}
	labels := map[string]string{"allowed": strconv.FormatBool(n.forbidden == 0)}
	n.api.put(nodeKind, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: labels},
		Spec:       corev1.NodeSpec{Unschedulable: n.cordons > 0},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.ip.String()}},
		},
	})
	n.api.put(podKind, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: n.name, Annotations: map[string]string{"kubeVipBalanceIP": "true"},
	}})
	if n.image != "" {
		n.api.put(podKind, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-vip-" + n.name},
			Spec: corev1.PodSpec{NodeName: n.name, Containers: []corev1.Container{{
				Name: "kube-vip", Image: n.image,
				Env: []corev1.EnvVar{
					{Name: "vip_arp", Value: "true"}, {Name: "svc_enable", Value: "true"},
					{Name: "svc_election", Value: strconv.FormatBool(!n.stock)},
					{Name: "vip_leaseduration", Value: fmt.Sprint(n.timings.Duration.Seconds())},
					{Name: "vip_renewdeadline", Value: fmt.Sprint(n.timings.RenewDeadline.Seconds())},
					{Name: "vip_retryperiod", Value: fmt.Sprint(n.timings.RetryPeriod.Seconds())},
				},
			}}},
			Status: corev1.PodStatus{
				Phase:             corev1.PodRunning,
				ContainerStatuses: []corev1.ContainerStatus{{Name: "kube-vip", RestartCount: n.restarts}},
			},
		})
	}
	for _, v := range n.vips {
		v.publishEndpoints()
		v.account()
		v.noteSpells(true)
	}
	n.synced((*agent).sendServices)
}

// vip is a Service with a pod on every node.
type vip struct {
	*world
	index         int
	name, address string
	ip            netip.Addr
	leaseKey      snapshot.Key
	priority      []string
	// electors has one for each node, in their order. Those of a Service that shares the address come after them.
	electors []*elector
	// stored has every version of its VIPAssignment.
	stored []storedAssignment

	// holders answer for it where the client hears them, and cached is the node in the client's ARP cache.
	holders []*node
	cached  *node
	history
	state *timeline
	since time.Duration
	// firstDenial is when the gate first denied a claim, for each version of the Lease.
	firstDenial     map[string]time.Duration
	placeholderSkew time.Duration
	holderWrites    int
}

type storedAssignment struct {
	*v1alpha1.VIPAssignment
	at time.Duration
}

// addVIP creates a Service. If it has a headStart, the first node of its priority gets to it first.
func (w *world) addVIP(headStart time.Duration) {
	index := len(w.vips)
	v := &vip{
		world: w, index: index, name: fmt.Sprint("web-", index), address: fmt.Sprint("198.51.100.", index+1),
		since: w.now, firstDenial: map[string]time.Duration{},
	}
	v.ip, v.leaseKey = netip.MustParseAddr(v.address), snapshot.Key{Namespace: namespace, Name: "kubevip-" + v.name}
	first := index
	if w.samePriority {
		first = w.preferred
	}
	for i := range w.nodes {
		v.priority = append(v.priority, w.nodes[(first+i)%len(w.nodes)].name)
	}
	leader := v.priority[0]
	if w.stock {
		v.leaseKey, leader = snapshot.Key{Namespace: metav1.NamespaceSystem, Name: "plndr-svcs-lock"}, w.nodes[w.oddNode].name
	}
	w.vips = append(w.vips, v)
	v.publishService()
	v.addElectors(v.leaseKey, leader, headStart)
	if w.shared && !w.stock {
		v.addElectors(snapshot.Key{Namespace: namespace, Name: v.leaseKey.Name + twinSuffix}, leader, 0)
	}
	v.account()
	v.publishEndpoints()
}

func (v *vip) addElectors(lease snapshot.Key, leader string, headStart time.Duration) {
	for _, n := range v.nodes {
		e := &elector{world: v.world, node: n, vip: v, leaseKey: lease, notBefore: v.now}
		if n.name != leader {
			e.notBefore += headStart
		}
		v.electors = append(v.electors, e)
	}
}

// onNode reports whether something holds for any of a node's elections for the address.
func (v *vip) onNode(n *node, holds func(*elector) bool) bool {
	return slices.ContainsFunc(v.electors, func(e *elector) bool { return e.node == n && holds(e) })
}

const twinSuffix = "-udp"

func (v *vip) serviceNames() []string {
	if v.shared {
		return []string{v.name, v.name + twinSuffix}
	}
	return []string{v.name}
}

func (v *vip) publishService() {
	for _, name := range v.serviceNames() {
		v.api.put(serviceKind, v.service(name))
	}
}

func (v *vip) service(name string) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, UID: types.UID(name),
			Annotations: map[string]string{
				"kubeVipBalancePriority": strings.Join(v.priority, ","), "kubeVipBalanceFailback": v.failback,
			},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: v.policy},
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: v.address}}
	if v.hasHardRule {
		service.Annotations["kubeVipBalanceRequire"] = "allowed=true"
	}
	if v.spread {
		service.Annotations["kubeVipBalancePriority"], service.Annotations["kubeVipBalanceSpread"] = "*", "all"
	}
	return service
}

func (v *vip) publishEndpoints() {
	for _, name := range v.serviceNames() {
		v.api.put(sliceKind, v.endpoints(name))
	}
	for _, e := range v.electors {
		v.after(v.latency(), e.follow)
	}
}

func (v *vip) endpoints(name string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name},
	}}
	for _, n := range v.nodes {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			NodeName: &n.name, TargetRef: &corev1.ObjectReference{Name: n.name},
			Conditions: discoveryv1.EndpointConditions{Ready: ptr.To(n.podReady()), Serving: ptr.To(n.podServing())},
		})
	}
	return slice
}
