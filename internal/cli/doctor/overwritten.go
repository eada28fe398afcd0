package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// checkStatusWriters finds the Services whose status another load balancer controller has taken from kube-vip.
func (e *examination) checkStatusWriters(ctx context.Context) error {
	overwritten := sets.New[snapshot.Key]()
	for _, view := range e.views {
		for _, service := range slices.Concat(view.Services, view.Unmanaged) {
			hasNodeAddress := slices.ContainsFunc(service.Served, e.topology.IsClusters)
			if len(e.Retained(service)) > 0 || len(service.Unlisted()) > 0 && hasNodeAddress {
				overwritten.Insert(service.Key)
			}
		}
	}
	if len(overwritten) == 0 {
		return nil
	}
	// The snapshot does not keep who wrote what.
	services, err := e.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, service := range services.Items {
		if key := client.ObjectKeyFromObject(&service); overwritten.Has(key) {
			e.fault("StatusOverwritten", nameOf(key),
				fmt.Sprintf("%s has taken the VIP out of the Service's status, by which kube-proxy knows to serve it",
					statusWriter(&service)),
				"keep that controller off kube-vip's Services: start k3s with --disable=servicelb, or give each "+
					"controller a loadBalancerClass. Then restart kube-vip, which writes the status again")
		}
	}
	return nil
}

// statusWriter names the field manager of the addresses in a Service's status. An empty status has none.
func statusWriter(service *corev1.Service) string {
	for _, entry := range service.ManagedFields {
		if entry.Subresource == "status" && strings.Contains(entry.FieldsV1.GetRawString(), "f:ingress") {
			return fmt.Sprintf("the controller %q", entry.Manager)
		}
	}
	return "another controller"
}
