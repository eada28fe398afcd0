// Package inventory prints the pod records that kafka-sync would send.
package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/kafka"
)

// Inventory has the records that would announce some pods.
type Inventory []kafka.PodRecord

// Table implements report.Report.
func (inventory Inventory) Table() report.Table {
	table := report.Table{Header: []string{"NAMESPACE", "POD", "NODE", "ADDRESSES", "CONTROLLER", "ACCOUNT", "IMAGES"}}
	for _, r := range inventory {
		var addresses, images []string
		for _, network := range r.NetInterfaces {
			addresses = append(addresses, network.Addresses...)
		}
		for _, image := range r.Images {
			images = append(images, image.Image)
		}
		controller := ""
		if r.Controller != nil {
			controller = r.Controller.Kind + "/" + r.Controller.Name
		}
		table.Rows = append(table.Rows, []string{
			r.Namespace, r.Name, r.Node, strings.Join(addresses, ","), controller, r.ServiceAccount, strings.Join(images, ","),
		})
	}
	if len(inventory) == 0 {
		table.Above = []string{"No pods found."}
	}
	return table
}

// Take lists the pods of a namespace, or of all if it is empty.
func Take(ctx context.Context, config *rest.Config, namespace string) (Inventory, error) {
	reader, err := client.New(config, client.Options{})
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	// Only kinds that own something are listed, so that no more access is needed than the answer takes.
	owners := map[schema.GroupVersionKind]map[client.ObjectKey]*kafka.Owner{}
	var ownersErr error
	find := func(kind schema.GroupVersionKind, key client.ObjectKey) *kafka.Owner {
		if owners[kind] == nil && ownersErr == nil {
			owners[kind] = map[client.ObjectKey]*kafka.Owner{}
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(kind)
			ownersErr = each(ctx, reader, namespace, list, func(owner *kafka.Owner) {
				owners[kind][client.ObjectKeyFromObject(owner)] = owner
			})
		}
		return owners[kind][key]
	}
	records := Inventory{}
	err = each(ctx, reader, namespace, &corev1.PodList{}, func(pod *corev1.Pod) {
		controller, _ := kafka.TopController(pod, find)
		records = append(records, kafka.Describe(pod, controller))
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("listing pods: %w", err)
	case ownersErr != nil:
		return nil, fmt.Errorf("listing the pods' controllers: %w", ownersErr)
	}
	slices.SortFunc(records, func(a, b kafka.PodRecord) int {
		return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	return records, nil
}

// each lists a page at a time, into copies of an empty list.
func each[T any](ctx context.Context, from client.Reader, namespace string, list client.ObjectList, use func(T)) error {
	return pager.New(func(ctx context.Context, at metav1.ListOptions) (runtime.Object, error) {
		page := list.DeepCopyObject().(client.ObjectList)
		return page, from.List(ctx, page, &client.ListOptions{Namespace: namespace, Limit: at.Limit, Continue: at.Continue})
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		use(object.(T))
		return nil
	})
}
