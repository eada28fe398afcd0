package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

type finding struct {
	Check, Problem, Cure string
	Objects              []string
}

// findings returns those of the doctor that name an object of this site.
func (s *site) findings() []finding {
	s.Helper()
	var diagnosis struct{ Findings []finding }
	c := s.start("doctor -o json")
	_ = c.cmd.Wait()
	s.Must(json.Unmarshal(c.output.Bytes(), &diagnosis))
	ours := regexp.MustCompile(`\b` + s.namespace + `\b`)
	return slices.DeleteFunc(diagnosis.Findings, func(f finding) bool {
		return !slices.ContainsFunc(f.Objects, ours.MatchString)
	})
}

// finds waits for a finding that says the phrases, and returns its cure as it is printed.
func (s *site) finds(check string, phrases ...string) (cure string) {
	s.Helper()
	s.Eventually(func() error {
		findings := s.findings()
		for _, f := range findings {
			lacks := func(phrase string) bool { return !strings.Contains(s.short(f.Problem, f.Cure), phrase) }
			cure = f.Cure
			if f.Check == check && !slices.ContainsFunc(phrases, lacks) {
				return nil
			}
		}
		return fmt.Errorf("no %s says %q in %+v", check, phrases, findings)
	})
	return cure
}

func (s *site) isHealthy() {
	s.Helper()
	s.Eventually(func() error { return bedtest.Differs(nil, s.findings()) })
}

// paste gives a shell all that follows "run: " in a cure.
func (s *site) paste(cure string) {
	s.Helper()
	bedtest.Program(s.TB, "kubectl")
	_, line, found := strings.Cut(cure, "run: ")
	s.Must(bedtest.Equal("there is a command in "+cure, found, true))
	shell := exec.CommandContext(s.Context(), "sh", "-c", line)
	shell.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+s.TempDir())
	if output, err := shell.CombinedOutput(); err != nil {
		s.Fatalf("%s: %v\n%s", line, err, output)
	}
}

// inDaemonSet stores a DaemonSet with these settings, and has the pods belong to it. The test plays its controller.
func (s *scenario) inDaemonSet(spec bed.KubeVIPSpec) bed.KubeVIPSpec {
	s.Helper()
	container, labels := corev1.Container{Name: "kube-vip", Image: "kube-vip"}, pairs("site", s.namespace)
	for name, value := range spec.Environment("") {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: s.namespace},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}},
		}},
	}
	s.Must(s.Client.Create(s.Context(), set))
	spec.EditPod = func(pod *corev1.Pod) {
		owner := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
		// kubectl would wait for a kubelet to end it.
		pod.OwnerReferences, pod.Spec.TerminationGracePeriodSeconds = []metav1.OwnerReference{*owner}, new(int64(0))
	}
	return spec
}

func (s *scenario) template() corev1.PodTemplateSpec {
	s.Helper()
	set, err := s.Clientset.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(s.Context(), s.namespace, metav1.GetOptions{})
	s.Must(err)
	return set.Spec.Template
}

// rollOut restarts every kube-vip with the DaemonSet's settings as they are now.
func (s *scenario) rollOut(spec bed.KubeVIPSpec) {
	s.Helper()
	spec.Env, spec.GlobalElection = pairs("svc_election", ""), false
	for _, variable := range s.template().Spec.Containers[0].Env {
		spec.Env[variable.Name] = variable.Value
	}
	s.kubeVip(spec)
}

// replacePod wants the node's kube-vip pod to have been deleted, and starts the next.
func (s *scenario) replacePod(spec bed.KubeVIPSpec, node string) {
	s.Helper()
	pods := s.Clientset.CoreV1().Pods(metav1.NamespaceSystem)
	_, err := pods.Get(s.Context(), s.nodes[node].KubeVIPPodName(), metav1.GetOptions{})
	s.Must(bedtest.Equal("the pod on "+node+" is gone", apierrors.IsNotFound(err), true))
	s.kubeVip(spec, node)
}
