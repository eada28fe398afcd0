package bed

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// KubeVIPSpec describes the kube-vip of one node, with per-Service election on.
type KubeVIPSpec struct {
	// Version is the image's tag. The default is the stand-in's.
	Version string
	// Timings default to standin.DefaultTimings.
	Timings standin.Timings
	// Namespace limits it to the Services there.
	Namespace string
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
		Name: "kube-vip", Image: "kube-vip:" + cmp.Or(spec.Version, standin.Version), Args: []string{"manager"},
	}
	env := spec.Environment(n.Name)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: env[name]})
	}
	if err := n.DeleteKubeVIPPod(ctx); err != nil {
		return err
	}
	return n.bed.RunPod(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: n.KubeVIPPodName()},
		Spec:       corev1.PodSpec{NodeName: n.Name, HostNetwork: true, Containers: []corev1.Container{container}},
	}, true)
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
	kubeVIP, err := standin.Start(ctx, standin.Config{
		Node:      n.Name,
		Identity:  spec.Environment(n.Name)["vip_nodename"],
		API:       n.bed.Config,
		Interface: segment.Interface(n.Name),
		Namespace: spec.Namespace,
		Timings:   spec.Timings,
	})
	if err != nil {
		return nil, err
	}
	n.bed.onStop(kubeVIP.Kill)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kubeVIP, n.segment = kubeVIP, segment
	return kubeVIP, nil
}
