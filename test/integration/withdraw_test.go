package integration

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// podsAreReady passes if just these pods of the namespace are.
func (s *site) podsAreReady(want ...string) func() error {
	return func() error {
		var pods corev1.PodList
		err := s.Client.List(s.Context(), &pods, client.InNamespace(s.namespace))
		var ready []string
		for _, pod := range pods.Items {
			if bed.HasCondition(&pod, corev1.PodReady) {
				ready = append(ready, pod.Name)
			}
		}
		return errors.Join(err, bedtest.Differs(want, ready))
	}
}

func TestADeadNodesPodsAreWithdrawn(t *testing.T) {
	s := newAgentSite(t, ownBed(t), allNodes...)
	balancer := s.product(s.StartBalancer(t.Context()))
	for app, spec := range map[string]bed.ServiceSpec{
		"web":       {Priority: "n3, n2", Policy: clusterPolicy},
		"local":     {Priority: "n2, n3"},
		"unmanaged": {Policy: clusterPolicy},
		"db":        {Priority: "n2, n3", Policy: clusterPolicy},
	} {
		spec.Name = app
		s.addPods(app, "n2", "n3")
		s.addService(spec)
	}
	// The database's primary is the only pod of another Service.
	primary := s.object(bed.ServiceSpec{Name: "primary"})
	makeClusterIP(primary)
	primary.Spec.Selector = pairs("role", "primary")
	s.Must(s.Client.Create(t.Context(), primary), s.Client.Patch(t.Context(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "db-n3"}},
		client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"role": "primary"}}}`))))
	s.announcedBy(v1alpha1.Agent, "web", "n3")
	s.announcedBy(v1alpha1.Agent, "db", "n2")
	for node, want := range map[string]string{"n1": "", "n3": "true"} {
		s.Eventually(func() error {
			lease, err := s.Clientset.CoordinationV1().Leases(bed.AgentNamespace).Get(t.Context(), s.name(node),
				metav1.GetOptions{})
			return errors.Join(err, bedtest.Equal("the label on "+node, lease.Labels[record.HasPodsLabel], want))
		})
	}

	s.Must(s.nodes["n3"].Die())
	allButWeb := s.podsAreReady("db-n2", "db-n3", "local-n2", "local-n3", "unmanaged-n2", "unmanaged-n3", "web-n2")
	s.Eventually(allButWeb)
	s.getsEvent("web", "PodsWithdrawn", "Node n3 is dead, so its pods were marked as not ready: web-n3.")
	s.Throughout(3*time.Second, allButWeb)
	s.MetricBecomes(balancer, 1, "pods_withdrawn_total")
}

func TestNoPodIsWithdrawnWhenThatIsTurnedOff(t *testing.T) {
	s := newAgentSite(t, ownBed(t), allNodes...)
	s.product(s.StartBalancer(t.Context(), "--withdraw-pods=false"))
	s.addPods("web", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2", Policy: clusterPolicy})
	s.announcedBy(v1alpha1.Agent, "web", "n3")

	s.Must(s.nodes["n3"].Die())
	s.answeredBy("web", "n2")
	s.Throughout(calm, s.podsAreReady("web-n2", "web-n3"))
}
