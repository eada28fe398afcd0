package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	// bystanders are the Services of the other namespace, whose failovers are timed.
	bystanders    = 10
	scaleSamples  = 40
	createsAtOnce = 15
	churnChanges  = 80
	churnSpacing  = 50 * time.Millisecond
	labelChanges  = 10
	// samplingTime cuts a series of samples short, so that a slow build still finishes.
	samplingTime = 15 * time.Second
)

// scaleFigures are one cluster's results. All but the processor times are taken in the largest only.
type scaleFigures struct {
	nodeCount, groupSize int
	idleCPU, churnCPU    time.Duration

	plainCreate, groupCreate times
	failedCreates            int
	// These are the other namespace's failovers.
	idle, besideChurn, besideSharers times
	memory                           memory
	// unspreadCPU is at rest once the spread group is gone, and labelCPU the same with Node labels changing.
	unspreadCPU, labelCPU time.Duration
}

// scaleRun is a cluster with one large spread group.
type scaleRun struct {
	*site
	scaleFigures
	group   *group
	sharers int
}

func runScale(ctx context.Context, o options) error {
	// The smaller clusters need three edge nodes, and ten Services for the churn.
	if o.nodes < 300 || o.services < 100 || o.sharers < 10 {
		return errors.New("-scale needs at least 300 nodes, 100 Services and 10 sharers")
	}
	fewerNodes, err := measureScale(ctx, o.nodes/10, o.services, 0)
	if err != nil {
		return err
	}
	fewerServices, err := measureScale(ctx, o.nodes, o.services/10, 0)
	if err != nil {
		return err
	}
	large, err := measureScale(ctx, o.nodes, o.services, o.sharers)
	if err != nil {
		return err
	}
	return printScale(os.Stdout, fewerNodes, fewerServices, large, o.sharers)
}

// measureScale takes only the processor times if sharers is 0.
func measureScale(ctx context.Context, nodes, services, sharers int) (scaleFigures, error) {
	log.Printf("Starting a cluster with %d nodes and %d Services", nodes, services)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := newSite(ctx, bystanders, time.Second)
	if err != nil {
		return scaleFigures{}, err
	}
	defer s.stop()
	r := &scaleRun{site: s, scaleFigures: scaleFigures{nodeCount: nodes, groupSize: services}, sharers: sharers}
	largest := sharers > 0
	err = s.runSteps(ctx, []step{
		{"the start", true, r.start},
		{"processor time", true, r.measureChurn},
		{"creation", largest, r.measureCreates},
		{"another namespace's failover", largest, r.measureFailovers},
		{"a change of Node labels", largest, r.measureLabels},
		{"failover beside Services on one address", largest, r.measureSharers},
	})
	return r.scaleFigures, err
}

func (r *scaleRun) start(ctx context.Context) (err error) {
	services := r.groupSize
	if err := r.addNodes(ctx, r.nodeCount, roundFor(services)); err != nil {
		return err
	}
	var renewed *leases
	r.group, renewed, err = r.addGroup(ctx, services, false)
	if err != nil {
		return err
	}
	// The election's requests would never let it look at rest.
	if err := r.startProduct(ctx, "--leader-elect=false"); err != nil {
		return err
	}
	if err := renewed.awaitAll(ctx, "recorded", isRecorded); err != nil {
		return err
	}
	return r.awaitRest(ctx)
}

func (r *scaleRun) measureChurn(ctx context.Context) (err error) {
	r.idleCPU, err = r.cpuFor(ctx, 0, nil)
	if err != nil {
		return err
	}
	r.churnCPU, err = r.cpuFor(ctx, churnChanges, r.group.changeEndpoints)
	return err
}

func (r *scaleRun) measureCreates(ctx context.Context) error {
	next := r.group.services
	for end := time.Now().Add(samplingTime); len(r.groupCreate) < scaleSamples && time.Now().Before(end); next++ {
		plain := bed.ServiceSpec{Namespace: r.group.namespace, Name: "plain", VIP: address(2, 1)}.Object()
		if err := r.timeCreation(ctx, plain, &r.plainCreate); err != nil {
			return err
		}
		if err := r.timeCreation(ctx, r.group.service(next), &r.groupCreate); err != nil {
			return err
		}
	}
	var failed atomic.Int32
	err := inParallel(ctx, createsAtOnce, func(ctx context.Context, i int) error {
		if err := r.Client.Create(ctx, r.group.service(next+i)); err != nil {
			log.Print(err)
			failed.Add(1)
		}
		return nil
	})
	r.failedCreates = int(failed.Load())
	return errors.Join(err, inParallel(ctx, createsAtOnce, func(ctx context.Context, i int) error {
		return client.IgnoreNotFound(r.Client.Delete(ctx, r.group.service(next+i)))
	}))
}

func (r *scaleRun) measureFailovers(ctx context.Context) error {
	if err := r.awaitRest(ctx); err != nil {
		return err
	}
	if err := r.timeBystanders(ctx, &r.idle); err != nil {
		return err
	}
	err := r.group.duringChurn(ctx, func() error { return r.timeBystanders(ctx, &r.besideChurn) })
	return errors.Join(err, r.memory.webhook.raiseTo(r.webhook.Process), r.memory.balancer.raiseTo(r.balancer.Process))
}

func (r *scaleRun) timeBystanders(ctx context.Context, into *times) error {
	other := map[string]string{first: second, second: first, third: first}
	for end := time.Now().Add(samplingTime); len(*into) < scaleSamples && time.Now().Before(end); {
		i := len(*into) % bystanders
		if err := r.leases.await(ctx, i, "picked up", isPickedUp); err != nil {
			return err
		}
		from := holderOf(r.leases.get(i).lease)
		if err := r.timeFailover(ctx, i, from, other[from], into); err != nil {
			return err
		}
	}
	return nil
}

func (r *scaleRun) measureLabels(ctx context.Context) (err error) {
	// From here on the webhook only follows along. A slow one would keep the Services below from being written at all.
	for _, kind := range []client.Object{
		&admissionv1.ValidatingWebhookConfiguration{}, &admissionv1.MutatingWebhookConfiguration{},
	} {
		if err := r.Client.DeleteAllOf(ctx, kind); err != nil {
			return err
		}
	}
	if err := errors.Join(r.group.endSpread(ctx), r.awaitRest(ctx)); err != nil {
		return err
	}
	r.unspreadCPU, err = r.cpuFor(ctx, 0, nil)
	if err != nil {
		return err
	}
	r.labelCPU, err = r.cpuFor(ctx, labelChanges, func(ctx context.Context, i int) error {
		node := &corev1.Node{}
		node.Name = nodeName(r.nodeCount - 1)
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"unrelated":"%d"}}}`, i)
		return r.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
	})
	return err
}

func (r *scaleRun) measureSharers(ctx context.Context) error {
	sharers, renewed, err := r.addGroup(ctx, r.sharers, true)
	if err != nil {
		return err
	}
	// Adopting them is a burst of writes, which would slow any client. A build that never gets done is timed anyway.
	adopting, cancel := context.WithTimeout(ctx, samplingTime)
	defer cancel()
	if err := errors.Join(renewed.awaitAll(adopting, "recorded", isRecorded), r.awaitRest(adopting)); err != nil {
		log.Printf("The Services on one address have not come to rest: %v", err)
	}
	return sharers.duringChurn(ctx, func() error { return r.timeBystanders(ctx, &r.besideSharers) })
}
