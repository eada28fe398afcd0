package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func TestAHealthyStartGivesNoWarning(t *testing.T) {
	s := sharedSite(t)
	s.web()
	// One apply makes the Service first. Its pods come a moment later, and are not ready at once.
	apply := func(speed string) (services []string) {
		for _, policy := range []corev1.ServiceExternalTrafficPolicy{"Local", "Cluster"} {
			name := speed + "-" + strings.ToLower(string(policy))
			s.addService(bed.ServiceSpec{Name: name, App: speed, Priority: "n3, n2, n1", Policy: policy})
			services = append(services, name)
		}
		for node := range s.nodes {
			pod := bed.PodSpec{Namespace: s.namespace, Name: speed + "-" + node, Node: s.name(node), App: speed}
			pod.NotReady = true
			s.Must(s.AddPod(t.Context(), pod))
		}
		return services
	}
	turnReady := func(speed string, services []string) {
		for _, node := range []string{"n3", "n2", "n1"} {
			s.setReady(speed+"-"+node, true)
		}
		for _, service := range services {
			s.settlesOn(service, "n3")
		}
	}
	noWarnings := func() error {
		selector := metav1.ListOptions{FieldSelector: "type=Warning,regarding.name!=marker"}
		events, err := s.Clientset.EventsV1().Events(s.namespace).List(t.Context(), selector)
		s.Must(err)
		var found []string
		for _, event := range events.Items {
			found = append(found, event.Regarding.Name+": "+event.Reason+": "+event.Note)
		}
		return bedtest.Equal("Warnings", strings.Join(found, "\n"), "")
	}

	slow := apply("slow")
	turnReady("quick", apply("quick"))
	s.Throughout(15*time.Second, noWarnings)
	turnReady("slow", slow)

	// A Warning that is due shows that the balancer's Events are getting through.
	s.addService(bed.ServiceSpec{Name: "marker", App: "web", Priority: "nowhere, n3"})
	s.getsEvent("marker", "UnknownNode", "nowhere")
	s.Must(noWarnings())
}

// Kubernetes 1.30, 1.31 and 1.33 stream no lists.
func TestItStartsFromPlainLists(t *testing.T) {
	s := ownSite(t)
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2", "n3")
	s.addPods("web", "n1", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2, n1"})
	for i := range 250 {
		s.leaseBy("other", s.namespace, fmt.Sprint("a-", i))
	}
	s.ProductEnv = append(s.ProductEnv, "KUBE_FEATURE_WatchListClient=false")
	s.product(s.StartBalancer(t.Context()))
	s.settlesOn("web", "n3")
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
}
