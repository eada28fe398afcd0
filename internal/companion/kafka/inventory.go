package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// Inventory has the records that would announce some pods.
type Inventory []PodRecord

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
		table.Rows = append(table.Rows, []string{r.Namespace, r.Name, r.Node, strings.Join(addresses, ","), controller, r.ServiceAccount, strings.Join(images, ",")})
	}
	if len(inventory) == 0 {
		table.Above = []string{"No pods found."}
	}
	return table
}

// TakeInventory lists the pods of a namespace, or of all if it is empty.
func TakeInventory(ctx context.Context, config *rest.Config, namespace string) (Inventory, error) {
	reader, err := client.New(config, client.Options{})
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	w := newWorkloads(func(observe.Key) {})
	pods := &corev1.PodList{}
	err = inPages(ctx, reader, namespace, pods, func() {
		for _, whole := range pods.Items {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name}}
			restore(pod, &whole)
			w.updatePod(pod, true)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	// Only kinds that own something are listed, so that no more access is needed than the answer takes.
	listed := sets.New[schema.GroupKind]()
	for kind, found := w.unlistedKind(listed); found; kind, found = w.unlistedKind(listed) {
		listed.Insert(kind)
		owners := &metav1.PartialObjectMetadataList{}
		owners.SetGroupVersionKind(kind.WithVersion(ownerVersion))
		err := inPages(ctx, reader, namespace, owners, func() {
			for _, object := range owners.Items {
				w.updateOwner(kind, &object, true)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("listing the pods' controllers: %w", err)
		}
	}

	keys := w.podKeys()
	slices.SortFunc(keys, func(a, b observe.Key) int { return strings.Compare(a.String(), b.String()) })
	records := make(Inventory, len(keys))
	for i, key := range keys {
		pod, controller, _ := w.pod(key)
		records[i] = describe(pod, controller)
	}
	return records, nil
}

func (w *workloads) unlistedKind(listed sets.Set[schema.GroupKind]) (schema.GroupKind, bool) {
	for parent := range w.children {
		if ownerKinds[parent.kind] && !listed.Has(parent.kind) {
			return parent.kind, true
		}
	}
	return schema.GroupKind{}, false
}

// inPages fills list with one page after another, and calls use for each.
func inPages(ctx context.Context, reader client.Reader, namespace string, list client.ObjectList, use func()) error {
	const pageSize = 500
	for next := ""; ; {
		if err := reader.List(ctx, list, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next)); err != nil {
			return err
		}
		use()
		if next = list.GetContinue(); next == "" {
			return nil
		}
	}
}
