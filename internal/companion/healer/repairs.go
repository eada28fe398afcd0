package healer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

// A Lease keeps the repairs that are under way, because a repair may delete the Node and its record.
const repairsLease, repairsKey = name + "-repairs", "kube-vip-balancer.io/repairs"

// storedRepair is one of them. Every later release must read it.
type storedRepair struct {
	Node         string    `json:"node"`
	UID          types.UID `json:"uid"`
	ControlPlane bool      `json:"controlPlane,omitempty"`
	Started      time.Time `json:"started"`
	Requested    time.Time `json:"requested,omitzero"`
}

// trackRepairs stores the repairs that are under way, and returns the nodes that have gone and await their replacement.
func (h *healer) trackRepairs(ctx context.Context, objects []corev1.Node, cluster decide.Cluster,
) (deleted []decide.DeletedNode, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: repairsLease}}
	if h.repairs == nil {
		if err := h.live.Get(ctx, client.ObjectKeyFromObject(lease), lease); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading the Lease %s: %w", repairsLease, err)
		}
		h.repairs = []storedRepair{}
		_ = json.Unmarshal([]byte(lease.Annotations[repairsKey]), &h.repairs) // a damaged list reads as none
	}
	repairs, replacements, underWay := []storedRepair{}, sets.New[int](), sets.New[provider.Attempt]()
	for _, r := range h.repairs {
		if h.entries[r.UID] != nil || cluster.Now.Sub(cmp.Or(r.Requested, r.Started)) > h.policy.RepairTimeout {
			continue
		}
		repairs = append(repairs, r)
		replaced := false
		for i, node := range cluster.Nodes {
			isNew := objects[i].CreationTimestamp.After(r.Started) && !replacements.Has(i)
			replaced = isNew && node.Ready && node.ControlPlane == r.ControlPlane
			if replaced {
				replacements.Insert(i)
				break
			}
		}
		if !replaced {
			deleted = append(deleted, decide.DeletedNode{ControlPlane: r.ControlPlane})
			underWay.Insert(provider.AttemptOf(r.Node, r.Started))
		}
	}
	for i, node := range cluster.Nodes {
		attempt := node.Record.Attempt
		if node.Record.Phase == decide.Repairing {
			repairs = append(repairs,
				storedRepair{node.Name, objects[i].UID, node.ControlPlane, attempt.Started, attempt.Requested})
			underWay.Insert(provider.AttemptOf(node.Name, attempt.Started))
		}
	}
	h.underWay.Store(&underWay)
	slices.SortFunc(repairs, func(a, b storedRepair) int { return cmp.Compare(a.UID, b.UID) })
	if !slices.Equal(repairs, h.repairs) && !h.config.DryRun {
		text, _ := json.Marshal(repairs) // its times have all been through JSON
		if _, err := controllerutil.CreateOrUpdate(ctx, h.live, lease, func() error {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, repairsKey, string(text))
			return nil
		}); err != nil {
			return deleted, fmt.Errorf("writing the Lease %s: %w", repairsLease, err)
		}
	}
	h.repairs = repairs
	return deleted, nil
}
