//go:build linux && cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/install/operator"
)

const vipRange = "10.77.128.0/24"

var backendLabels = map[string]string{"app": "backend"}

// someCPU is requested because on a busy machine a pod without a request stands still while another starts beside it.
var someCPU = corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m")}}

// vip is the address of the Service that prefers this node, and then the next.
func (n *node) vip() string { return strings.Replace(n.address, "10.77.1.", "10.77.128.", 1) }

func (c *cluster) next(n *node) *node { return c.nodes[(slices.Index(c.nodes, n)+1)%len(c.nodes)] }

func (c *cluster) deployKubeVIP(t *testing.T) {
	// The stand-in reads only a kubeconfig file, and kube-vip looks for it in the same place.
	c.kubectl(t, "create", "secret", "generic", "kube-vip", "--namespace=kube-system",
		"--from-file=config="+c.bed.Kubeconfig)
	env := []corev1.EnvVar{
		{
			Name: "vip_nodename", ValueFrom: &corev1.EnvVarSource{
				FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"},
			},
		},
	}
	spec := bed.KubeVIPSpec{Env: map[string]string{"vip_interface": "eth0", "HOME": "/root"}}
	for name, value := range spec.Environment("") {
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	labels := map[string]string{"app.kubernetes.io/name": "kube-vip-ds"}
	require.NoError(t, c.bed.Client.Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-vip-ds"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				HostNetwork: true,
				Containers: []corev1.Container{{
					Name: "kube-vip", Image: c.kubeVIPImage, Args: []string{"manager"}, Env: env, Resources: someCPU,
					SecurityContext: &corev1.SecurityContext{
						Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN", "NET_RAW"}},
					},
					VolumeMounts: []corev1.VolumeMount{{Name: "kubeconfig", MountPath: "/root/.kube"}},
				}},
				Volumes: []corev1.Volume{
					{
						Name: "kubeconfig", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "kube-vip"}},
					},
				},
			}},
		},
	}))
	for _, n := range c.nodes {
		c.addBackend(t, n)
	}
	c.kubectl(t, "rollout", "status", "daemonset/kube-vip-ds", "--namespace=kube-system", timeout)
	c.kubectl(t, "wait", "--for=condition=Ready", "pods", "--all", timeout)
}

// addBackend makes a bare Pod, so that nothing replaces one that a test kills.
func (c *cluster) addBackend(t *testing.T, n *node) {
	// The default ServiceAccount may not be there yet.
	operator.Eventually(t, func() error {
		return c.bed.Client.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "backend-" + n.name, Labels: backendLabels},
			Spec: corev1.PodSpec{
				NodeName:   n.name,
				Containers: []corev1.Container{{Name: "answer", Image: answerImage, Args: []string{n.name}, Resources: someCPU}},
				// So that it is the test that ends a session, and not the kubelet.
				TerminationGracePeriodSeconds: new(int64(300)),
			},
		})
	})
}

func (c *cluster) addServices(t *testing.T) {
	for _, n := range c.nodes {
		priority := strings.Join([]string{n.name, c.next(n).name, c.next(c.next(n)).name}, ", ")
		c.addService(t, "prefers-"+n.name, n.vip(), priority)
	}
}

func (c *cluster) addService(t *testing.T, name, vip, priority string) {
	require.NoError(t, c.bed.Client.Create(t.Context(), backendService(name, vip, priority)))
}

func backendService(name, vip, priority string) *corev1.Service {
	service := bed.ServiceSpec{Namespace: metav1.NamespaceDefault, Name: name, VIP: vip, Priority: priority}.Object()
	service.Spec.Selector, service.Spec.Ports[0].TargetPort = backendLabels, intstr.FromInt32(8080)
	return service
}

// fetch asks as a client on the segment does, and returns the node of the pod that answers.
func fetch(ctx context.Context, vip string, patience time.Duration) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+vip, nil)
	if err != nil {
		return "", err
	}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	got, err := io.ReadAll(response.Body)
	return string(got), err
}

// checkAnswers is for policy Local, under which the pod that answers is on the node that got the packets.
func checkAnswers(ctx context.Context, vip string, want *node, patience time.Duration) error {
	got, err := fetch(ctx, vip, patience)
	if err == nil && got != want.name {
		err = fmt.Errorf("%s answers for %s, want %s", got, vip, want.name)
	}
	return err
}

// awaitVIP waits until a node answers for the VIP, and no other live node has the address.
func (c *cluster) awaitVIP(t *testing.T, vip string, want *node) (answered time.Time) {
	t.Helper()
	operator.Eventually(t, func() error { return checkAnswers(t.Context(), vip, want, 250*time.Millisecond) })
	answered = time.Now()
	operator.Eventually(t, func() error { return c.checkOnlyOn(t, vip, want) })
	return answered
}

func (c *cluster) checkOnlyOn(t *testing.T, vip string, want *node) error {
	for _, n := range c.nodes {
		// On the holder, wait for kube-vip's address: an agent may have added one that expires.
		where := ""
		if n == want {
			where = "dev eth0 permanent"
		}
		if n.init.Running() && (ip(t, "-n %s address show to %s/32 %s", n.name, vip, where) != "") != (n == want) {
			return fmt.Errorf("%s should be on %s alone, but %s disagrees", vip, want.name, n.name)
		}
	}
	// The old holder's last announcement may have drawn the client back.
	return checkAnswers(t.Context(), vip, want, 250*time.Millisecond)
}

func (c *cluster) awaitVIPsHome(t *testing.T) {
	t.Helper()
	for _, n := range c.nodes {
		c.awaitVIP(t, n.vip(), n)
	}
}

// keepingVIPs fails the test unless every VIP answers from its preferred node all through action, and for a while
// after.
func (c *cluster) keepingVIPs(t *testing.T, after time.Duration, action func()) {
	t.Helper()
	asking, stop := context.WithCancel(t.Context())
	verdict := make(chan error)
	go func() {
		var err error
		for err == nil && bed.Sleep(asking, 100*time.Millisecond) == nil {
			for _, n := range c.nodes {
				err = errors.Join(err, checkAnswers(t.Context(), n.vip(), n, 10*time.Second))
			}
		}
		if err != nil {
			err = fmt.Errorf("at %s: %w", time.Now().Format(time.TimeOnly), err)
		}
		verdict <- err
	}()
	defer func() {
		stop()
		require.NoError(t, <-verdict)
	}()
	action()
	require.NoError(t, bed.Sleep(t.Context(), after))
	// kube-proxy also serves a client whose ARP entry is stale, so look at the addresses too.
	c.awaitVIPsHome(t)
}
