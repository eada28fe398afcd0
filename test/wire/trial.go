//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// A trial is a fresh set of Services on healthy nodes, and the steps that scenarios are made of.
type trial struct {
	*cluster
	number     int
	addressing addressing
	sharing    sharing
	crowded    bool
	// stock means that kube-vip starts without svc_election, and leader is the node that wins its election.
	stock     bool
	leader    string
	namespace string
	// others are the further namespaces that its scenarios have filled.
	others   []string
	services []*service
	vips     []netip.Addr
	// standby is the node that comes after n3 at the start.
	standby    string
	stopAsking context.CancelFunc
	// editService, if set, changes each Service before it is created.
	editService func(*corev1.Service)
	// cleanUps undo what its scenarios have added to the cluster.
	cleanUps []func() error

	window        span
	samples       samples
	firstEviction time.Time
	// account is printed with the samples.
	account string
}

type service struct {
	name string
	// namespace is empty for the trial's.
	namespace string
	vips      []netip.Addr
	created   time.Time
	// due is when its VIPs should move.
	due time.Time
}

func (t *trial) namespaceOf(s *service) string { return cmp.Or(s.namespace, t.namespace) }

func (s *service) lease() string { return "kubevip-" + s.name }

func (s *service) podOn(node string) string { return s.name + "-" + node }

// newTrial leaves a ready pod for each Service and the agents on each node, but no Service and no kube-vip yet.
// A trial that it returns with an error needs clearing too.
func (c *cluster) newTrial(ctx context.Context, of scenario, number int) (*trial, error) {
	c.opts.policy = cmp.Or(of.policy, c.usualPolicy)
	namespace, err := c.bed.AddNamespace(ctx, of.name)
	asking, stopAsking := context.WithCancel(ctx)
	t := &trial{
		cluster: c, number: number, addressing: of.addressing, crowded: of.crowded, namespace: namespace,
		standby: n2, stopAsking: stopAsking, sharing: of.sharing, stock: of.stock, leader: cmp.Or(of.leader, n1),
	}
	if !c.hasAgents() {
		// Nothing else would put the VIPs there.
		t.leader = n3
	}
	for _, n := range c.nodes {
		n.kubeVIPSpec.GlobalElection = of.stock
	}
	t.startMeasuring()
	for i := 0; i < c.opts.services && err == nil; i++ {
		s := &service{name: fmt.Sprintf("web-%02d", i+1), vips: of.addressing.vips(vipAddress(number, i))}
		if of.ownNamespaces {
			s.namespace, err = c.bed.AddNamespace(ctx, "team")
			if err != nil {
				break
			}
			t.others = append(t.others, s.namespace)
		}
		t.services, t.vips = append(t.services, s), append(t.vips, s.vips...)
		if t.crowded {
			err = c.bed.SetEndpoints(ctx, namespace, s.name, nodeNames...)
			continue
		}
		for _, node := range nodeNames {
			err = errors.Join(err, t.addPod(ctx, s, s.podOn(node), node))
		}
	}
	if err == nil && of.gateway.IsValid() {
		err = t.addGateway(of.gateway)
	}
	if err != nil {
		return t, err
	}
	for _, vip := range t.vips {
		c.recorder.forget(vip)
		c.prober.watch(asking, vip)
	}
	for _, vip := range t.connectedVIPs() {
		go c.holdConnection(asking, vip)
	}
	return t, errors.Join(c.ask(asking, t.vips), c.startAgents(ctx))
}

// clear deletes by kind, because no namespace controller runs.
func (t *trial) clear(ctx context.Context) error {
	t.stopAsking()
	var errs []error
	for _, n := range t.nodes {
		errs = append(errs, n.reset(ctx))
	}
	for _, cleanUp := range t.cleanUps {
		errs = append(errs, cleanUp())
	}
	errs = append(errs, t.reviveProduct(ctx), client.IgnoreNotFound(t.bed.Client.Delete(ctx, globalLease())))
	kinds := []client.Object{&corev1.Service{}, &corev1.Pod{}, &discoveryv1.EndpointSlice{}, &coordinationv1.Lease{}}
	for _, namespace := range append(t.others, t.namespace) {
		for _, kind := range kinds {
			err := t.bed.Client.DeleteAllOf(ctx, kind, client.InNamespace(namespace), client.GracePeriodSeconds(0))
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// createServices spreads them over a retry period, so that a later fault meets every phase of renewal.
func (t *trial) createServices(ctx context.Context) error {
	return t.staggered(ctx, t.opts.timings.RetryPeriod, func(s *service) error {
		s.created = time.Now()
		return t.createService(ctx, s)
	})
}

// createWithKubeVIPOn opens the window between starting kube-vip and creating the Services.
func (t *trial) createWithKubeVIPOn(ctx context.Context, nodes ...string) error {
	if err := t.startKubeVIP(ctx, nodes...); err != nil {
		return err
	}
	t.startMeasuring()
	return t.createServices(ctx)
}

// startOnPreferredNode gives every column the same start, with every VIP at rest on n3.
func (t *trial) startOnPreferredNode(ctx context.Context) error {
	start := t.startKubeVIPsInTurn
	if t.isPeer() {
		start = t.startPeer
	}
	if err := start(ctx); err != nil {
		return err
	}
	return t.awaitRestOnN3(ctx)
}

func (t *trial) awaitRestOnN3(ctx context.Context) error {
	if t.hasAgents() {
		if err := t.awaitAgents(ctx); err != nil {
			return err
		}
	}
	if err := t.awaitServedBy(ctx, n3); err != nil {
		return err
	}
	return t.awaitConnections(ctx)
}

// startKubeVIPsInTurn brings the others up only once n3 has every VIP.
func (t *trial) startKubeVIPsInTurn(ctx context.Context) error {
	if t.stock && t.leader != n3 {
		return t.createWithKubeVIPOn(ctx, nodeNames...)
	}
	if err := t.createWithKubeVIPOn(ctx, n3); err != nil {
		return err
	}
	if err := t.awaitServedBy(ctx, n3); err != nil {
		return err
	}
	if err := t.startKubeVIP(ctx, n2, n1); err != nil || t.hasAgents() {
		return err
	}
	// The candidates all took their first look at once. Let them drift apart, and meet the ARP tick at a random phase.
	return bed.Sleep(ctx, t.opts.timings.LongestLook()+rand.N(standin.DefaultARPRate))
}

// setPodsReady spreads the changes, so that one run gives a distribution.
func (t *trial) setPodsReady(ctx context.Context, node string, ready bool) error {
	return t.setPodsReadyOver(ctx, t.spread(), node, ready)
}

// spread is shorter where no client waits for kube-vip's tick.
func (t *trial) spread() time.Duration {
	if t.hasAgents() || t.isPeer() {
		return 2 * time.Second
	}
	return 2 * standin.DefaultARPRate
}

func (t *trial) setPodsReadyOver(ctx context.Context, period time.Duration, node string, ready bool) error {
	return t.staggered(ctx, period, func(s *service) error {
		s.due = time.Now()
		if ready {
			s.due = s.due.Add(failbackDelay)
		}
		t.setServing(s, node, ready)
		return t.bed.SetPodReady(ctx, t.namespaceOf(s), s.podOn(node), ready)
	})
}

// setServing says whether the node has a pod that answers.
func (t *trial) setServing(s *service, node string, serving bool) {
	for _, vip := range s.vips {
		// Under policy Cluster a node forwards to the pods of the others.
		t.recorder.setServing(backend{vip, node}, serving || !t.opts.local())
	}
}

func (t *trial) staggered(ctx context.Context, period time.Duration, do func(*service) error) error {
	start := time.Now()
	for i, s := range t.services {
		due := start.Add(period * time.Duration(i) / time.Duration(len(t.services)))
		if err := bed.Sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		if err := do(s); err != nil {
			return err
		}
	}
	return nil
}
