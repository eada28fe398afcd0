package bed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// A kubelet's defaults.
const (
	nodeLeaseNamespace = corev1.NamespaceNodeLease
	heartbeatInterval  = 10 * time.Second
	heartbeatSeconds   = 40
)

// NodeSpec describes a Ready node.
type NodeSpec struct {
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	// Kubelet is the InternalIP and kubelet port of a node on a real network.
	// By default the bed opens a port for it on 127.0.0.1.
	Kubelet netip.AddrPort
}

// A Node does what its kubelet would. Nothing turns it NotReady but SetReady.
type Node struct {
	Name string

	bed *Bed

	mu             sync.Mutex
	port           *kubeletPort
	stopHeartbeats func()
	kubeVIP        *standin.KubeVIP
	agent          *standin.Agent
	segment        *standin.Segment
}

// AddNode registers a node and starts its heartbeats.
func (b *Bed) AddNode(ctx context.Context, spec NodeSpec) (*Node, error) {
	n := &Node{Name: spec.Name, bed: b, stopHeartbeats: func() {}}
	b.onStop(n.shutDown)
	if !spec.Kubelet.IsValid() {
		address, err := FreeAddress(loopback)
		if err != nil {
			return nil, err
		}
		n.port, spec.Kubelet = &kubeletPort{address: address}, netip.MustParseAddrPort(address)
	}
	labels := map[string]string{corev1.LabelHostname: spec.Name}
	maps.Copy(labels, spec.Labels)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: spec.Name, Labels: labels, Annotations: spec.Annotations},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{readyCondition(true)},
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: spec.Kubelet.Addr().String()},
				{Type: corev1.NodeHostName, Address: spec.Name},
			},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{
				KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(spec.Kubelet.Port())},
			},
		},
	}
	if err := b.Client.Create(ctx, node); err != nil {
		return nil, fmt.Errorf("create node %s: %w", spec.Name, err)
	}
	return n, n.Revive(ctx)
}

// Update edits the Node's metadata or spec.
func (n *Node) Update(ctx context.Context, edit func(*corev1.Node)) error {
	return n.edit(ctx, edit, n.bed.Clientset.CoreV1().Nodes().Update)
}

// UpdateStatus edits the Node's status.
func (n *Node) UpdateStatus(ctx context.Context, edit func(*corev1.Node)) error {
	return n.edit(ctx, edit, n.bed.Clientset.CoreV1().Nodes().UpdateStatus)
}

// SetReady writes the Ready condition.
func (n *Node) SetReady(ctx context.Context, ready bool) error {
	return n.UpdateStatus(ctx, func(node *corev1.Node) {
		for i, condition := range node.Status.Conditions {
			if wanted := readyCondition(ready); condition.Type == wanted.Type && condition.Status != wanted.Status {
				node.Status.Conditions[i] = wanted
			}
		}
	})
}

// Die ends its heartbeats, its kubelet port, its stand-in, its agent and its addresses. The Node still reads Ready.
func (n *Node) Die() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.powerOff()
	if n.port == nil {
		return nil
	}
	return n.port.fallSilent()
}

// CutOff parts its kubelet, its stand-in and its agent from the API server. The kubelet port still answers.
func (n *Node) CutOff() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopHeartbeats()
	if n.kubeVIP != nil {
		n.kubeVIP.CutOff()
	}
	if n.agent != nil {
		n.agent.CutOff()
	}
}

// Freeze is CutOff, with a kubelet port that accepts connections and then says nothing.
func (n *Node) Freeze() {
	n.CutOff()
	n.port.isFrozen.Store(true)
}

// Revive undoes CutOff, Freeze or Die, writes a heartbeat at once, and repairs the status of its pods.
// After Die, start kube-vip and the agent yourself.
func (n *Node) Revive(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.port != nil {
		if err := n.port.answer(); err != nil {
			return err
		}
	}
	if n.kubeVIP != nil {
		n.kubeVIP.Reconnect()
	}
	if n.agent != nil {
		n.agent.Reconnect()
	}
	n.startHeartbeats()
	return errors.Join(n.heartbeat(ctx), n.repairPods(ctx))
}

// repairPods undoes a withdrawal: it makes each pod ready whose containers are.
func (n *Node) repairPods(ctx context.Context) error {
	// The API server's cache has the pods by node.
	own := metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name, ResourceVersion: "0"}
	pods, err := n.bed.Clientset.CoreV1().Pods("").List(ctx, own)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if HasCondition(&pod, corev1.ContainersReady) && !HasCondition(&pod, corev1.PodReady) {
			err = errors.Join(err, client.IgnoreNotFound(n.bed.SetPodReady(ctx, pod.Namespace, pod.Name, true)))
		}
	}
	return err
}

// Remove ends the node, and deletes its Node, its heartbeat and its kube-vip Pod.
func (n *Node) Remove(ctx context.Context) error {
	n.shutDown()
	heartbeat := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: nodeLeaseNamespace, Name: n.Name}}
	return errors.Join(
		n.DeleteKubeVIPPod(ctx),
		client.IgnoreNotFound(n.bed.Client.Delete(ctx, heartbeat)),
		client.IgnoreNotFound(n.bed.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}})),
	)
}

func (n *Node) shutDown() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.powerOff()
	if n.port != nil {
		n.port.close()
	}
}

func (n *Node) powerOff() {
	n.stopHeartbeats()
	if n.agent != nil {
		n.agent.Kill()
	}
	if n.kubeVIP != nil {
		n.kubeVIP.Kill()
	}
	if n.segment != nil {
		n.segment.Unplug(n.Name)
	}
	n.agent, n.kubeVIP, n.segment = nil, nil, nil
}

func (n *Node) startHeartbeats() {
	n.stopHeartbeats()
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		for Sleep(ctx, heartbeatInterval) == nil {
			// A kubelet, too, just tries again.
			_ = n.heartbeat(ctx)
		}
	})
	n.stopHeartbeats = func() {
		cancel()
		beating.Wait()
	}
}

func (n *Node) heartbeat(ctx context.Context) error {
	lease := coordinationapply.Lease(n.Name, nodeLeaseNamespace).WithSpec(coordinationapply.LeaseSpec().
		WithHolderIdentity(n.Name).WithLeaseDurationSeconds(heartbeatSeconds).WithRenewTime(metav1.NowMicro()))
	if err := n.bed.Client.Apply(ctx, lease, client.FieldOwner("kubelet"), client.ForceOwnership); err != nil {
		return fmt.Errorf("write the heartbeat of %s: %w", n.Name, err)
	}
	return nil
}

type nodeWriter func(context.Context, *corev1.Node, metav1.UpdateOptions) (*corev1.Node, error)

func (n *Node) edit(ctx context.Context, edit func(*corev1.Node), write nodeWriter) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := n.bed.Clientset.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		_, err = write(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("update node %s: %w", n.Name, err)
	}
	return nil
}

func readyCondition(ready bool) corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{
		Type: corev1.NodeReady, Status: conditionStatus(ready), LastHeartbeatTime: now, LastTransitionTime: now,
	}
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}
