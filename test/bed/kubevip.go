package bed

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// KubeVIPSpec describes the kube-vip of one node.
type KubeVIPSpec struct {
	// Version is the image's tag. The default is the stand-in's.
	Version string
	// Timings default to standin.DefaultTimings.
	Timings standin.Timings
	// Namespace limits it to the Services there.
	Namespace string
	// GlobalElection leaves svc_election unset, as a stock install does.
	GlobalElection bool
	// Flags follow the subcommand.
	Flags []string
	// DHCPAddress is what a DHCP server gives the node, and Gateway the outer address of a UPnP gateway.
	DHCPAddress, Gateway netip.Addr
	// EditPod changes how the Pod states the settings, and not the settings of the stand-in.
	EditPod func(*corev1.Pod)
	// Env adds to or replaces its settings. An empty value unsets one.
	Env map[string]string
}

// Environment returns the settings of kube-vip on a node, for both its Pod and its process.
func (s KubeVIPSpec) Environment(node string) map[string]string {
	env := cmp.Or(s.Timings, standin.DefaultTimings).Env()
	maps.Copy(env, map[string]string{
		"vip_arp":       "true",
		"svc_enable":    "true",
		"svc_election":  "true",
		"svc_namespace": s.Namespace,
		"vip_nodename":  node,
	})
	if s.GlobalElection {
		delete(env, "svc_election")
	}
	maps.Copy(env, s.Env)
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// KubeVIPPodName is the name of the node's kube-vip Pod in kube-system.
func (n *Node) KubeVIPPodName() string {
	return "kube-vip-" + n.Name
}

// AddKubeVIPPod writes a running kube-vip Pod in place of any earlier one, and starts nothing.
func (n *Node) AddKubeVIPPod(ctx context.Context, spec KubeVIPSpec) error {
	container := corev1.Container{
		Name: "kube-vip", Image: "kube-vip:" + cmp.Or(spec.Version, standin.Version),
		Args: append([]string{"manager"}, spec.Flags...),
	}
	env := spec.Environment(n.Name)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: env[name]})
	}
	if err := n.DeleteKubeVIPPod(ctx); err != nil {
		return err
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: n.KubeVIPPodName()},
		Spec:       corev1.PodSpec{NodeName: n.Name, HostNetwork: true, Containers: []corev1.Container{container}},
	}
	if spec.EditPod != nil {
		spec.EditPod(pod)
	}
	return n.bed.RunPod(ctx, pod, true)
}

// DeleteKubeVIPPod deletes the Pod if there is one, and stops nothing.
func (n *Node) DeleteKubeVIPPod(ctx context.Context) error {
	return n.bed.DeletePod(ctx, metav1.NamespaceSystem, n.KubeVIPPodName())
}

// StartKubeVIP writes the Pod, and runs a stand-in in this process that shares the node's fate.
// Stop the node's earlier stand-in first.
func (n *Node) StartKubeVIP(ctx context.Context, segment *standin.Segment, spec KubeVIPSpec) (*standin.KubeVIP, error) {
	if err := n.AddKubeVIPPod(ctx, spec); err != nil {
		return nil, err
	}
	env := spec.Environment(n.Name)
	config, err := standin.ReadSettings(func(name string) string { return env[name] }, spec.Flags)
	if err != nil {
		return nil, err
	}
	config.Node, config.API, config.Interface = n.Name, n.bed.Config, segment.Interface(n.Name)
	config.DHCPAddress, config.Gateway = spec.DHCPAddress, spec.Gateway
	kubeVIP, err := standin.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	n.bed.onStop(kubeVIP.Kill)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kubeVIP, n.segment = kubeVIP, segment
	return kubeVIP, nil
}
