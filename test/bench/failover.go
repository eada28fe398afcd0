package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	scratchLease = "kubevip-scratch"
	nodeFailures = 3
	// sampleSpacing lets the API server finish with one write before the next is timed, and keeps to the Events' rate
	// limit.
	sampleSpacing = 25 * time.Millisecond
)

type singleFigures struct {
	product, bare times
	// writes are the balancer's that the API server took, and conflicts those that a renewal overtook.
	writes, conflicts float64
}

// measureSingle fails one endpoint at a time, with a bare write between each two.
func (s *site) measureSingle(ctx context.Context, f *figures) error {
	scratch := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: scratchLease}}
	if err := s.Client.Create(ctx, scratch); err != nil {
		return err
	}
	before, err := s.APIServerMetrics(ctx)
	if err != nil {
		return err
	}
	batch := min(s.services, f.samples/2)
	for len(f.single.product) < f.samples {
		for _, move := range []struct{ from, to string }{{first, second}, {second, first}} {
			for i := range batch {
				writeBare := func() error { return s.writeHolder(ctx, scratchLease, fmt.Sprint(move.to, i)) }
				if err := f.single.bare.add(writeBare); err != nil {
					return err
				}
				if err := s.timeFailover(ctx, i, move.from, move.to, &f.single.product); err != nil {
					return err
				}
			}
			if err := s.leases.awaitAll(ctx, "picked up", isPickedUp); err != nil {
				return err
			}
		}
	}
	after, err := s.APIServerMetrics(ctx)
	if err != nil {
		return err
	}
	patches := func(code string) (float64, error) {
		return after.Growth(before, "apiserver_request_total", "resource", "leases", "verb", "PATCH", "code", code)
	}
	written, writtenErr := patches("200")
	conflicts, conflictsErr := patches("409")
	if err := errors.Join(writtenErr, conflictsErr); err != nil {
		return err
	}
	f.single.writes, f.single.conflicts = written-float64(len(f.single.bare)), conflicts
	return inParallel(ctx, batch, func(ctx context.Context, i int) error { return s.failEndpoints(ctx, i) })
}

func (s *site) timeFailover(ctx context.Context, i int, from, to string, into *times) error {
	if err := bed.Sleep(ctx, sampleSpacing); err != nil {
		return err
	}
	if err := s.failEndpoints(ctx, i, from); err != nil {
		return err
	}
	failed := time.Now()
	moved, err := s.leases.awaitHolder(ctx, i, to)
	*into = append(*into, moved.Sub(failed))
	return err
}

// writeHolder is the least that any client must do to move a VIP.
func (s *site) writeHolder(ctx context.Context, lease, node string) error {
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, node,
		time.Now().UTC().Format(metav1.RFC3339Micro))
	_, err := s.bare.CoordinationV1().Leases(namespace).Patch(
		ctx, lease, types.MergePatchType, patch, metav1.PatchOptions{},
	)
	return err
}

type massFigures struct{ product, bare times }

// measureMass turns the node that holds every VIP NotReady. With the product stopped, a bare client writes them all
// back.
func (s *site) measureMass(ctx context.Context, f *figures) error {
	for failure := range nodeFailures {
		if failure > 0 {
			if err := s.restartProduct(ctx); err != nil {
				return err
			}
			if err := s.awaitAdoption(ctx); err != nil {
				return err
			}
		}
		err := s.timeAll(ctx, second, &f.mass.product, func() error { return s.nodes[first].SetReady(ctx, false) })
		if err != nil {
			return err
		}
		if err := s.stopProduct(&f.memory); err != nil {
			return err
		}
		if err := s.nodes[first].SetReady(ctx, true); err != nil {
			return err
		}
		err = s.timeAll(ctx, first, &f.mass.bare, func() error {
			return inParallel(ctx, s.services, func(ctx context.Context, i int) error {
				return s.writeHolder(ctx, leaseName(i), first)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeAll measures from the start of cause until node holds every Lease.
func (s *site) timeAll(ctx context.Context, node string, into *times, cause func() error) error {
	started := time.Now()
	if err := cause(); err != nil {
		return err
	}
	err := s.leases.awaitAll(ctx, "held by "+node, func(lease *coordinationv1.Lease) bool {
		return holderOf(lease) == node
	})
	_, last := s.leases.heldBy(node)
	*into = append(*into, last.Sub(started))
	return err
}
