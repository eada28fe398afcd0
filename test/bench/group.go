package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	edgePriority = "role=edge, *"
	spreadKey    = "kubeVipBalanceSpread"
	// One node in edgeShare has role=edge.
	edgeShare = 10
)

// A group is a namespace of Services in one spread group, evenly on the edge nodes. Every other one has policy Local.
type group struct {
	site      *site
	namespace string
	services  int
	// oneAddress puts them all on one address and one node.
	oneAddress bool
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// addNodes registers nodes whose kubelet port refuses, which counts as an answer. They have one heartbeat each:
// more would only load the API server.
func (s *site) addNodes(ctx context.Context, count int, round time.Duration) error {
	closed, err := bed.FreeAddress("127.0.0.1")
	if err != nil {
		return err
	}
	s.edgeNodes, s.groupRound = count/edgeShare, round
	return inParallel(ctx, count, func(ctx context.Context, i int) error {
		spec := bed.NodeSpec{Name: nodeName(i), Kubelet: netip.MustParseAddrPort(closed)}
		if i < s.edgeNodes {
			spec.Labels = map[string]string{"role": "edge"}
		}
		node, err := s.AddNode(ctx, spec)
		if err != nil {
			return err
		}
		node.CutOff()
		return node.AddKubeVIPPod(ctx, bed.KubeVIPSpec{Timings: timingsFor(round)})
	})
}

// addGroup also starts renewing the group's Leases.
func (s *site) addGroup(ctx context.Context, services int, oneAddress bool) (*group, *leases, error) {
	namespace, err := s.AddNamespace(ctx, "group")
	if err != nil {
		return nil, nil, err
	}
	g := &group{site: s, namespace: namespace, services: services, oneAddress: oneAddress}
	if err := inParallel(ctx, services, g.addService); err != nil {
		return nil, nil, err
	}
	renewed, err := watchLeases(ctx, s.Clientset, namespace, services, s.groupRound)
	return g, renewed, err
}

func (g *group) service(i int) *corev1.Service {
	spec := bed.ServiceSpec{
		Namespace: g.namespace, Name: serviceName(i), VIP: address(3, i), Priority: edgePriority,
		Annotations: map[string]string{spreadKey: "edge"},
	}
	if i%2 == 1 {
		spec.Policy = corev1.ServiceExternalTrafficPolicyCluster
	}
	if g.oneAddress {
		spec.VIP = address(4, 1)
	}
	return spec.Object()
}

// nodesOf returns the three nodes of a Service's endpoints, its holder first.
func (g *group) nodesOf(i int) (nodes []string) {
	if g.oneAddress {
		i = 0
	}
	for n := range 3 {
		nodes = append(nodes, nodeName((i+n)%g.site.edgeNodes))
	}
	return nodes
}

func (g *group) addService(ctx context.Context, i int) error {
	s, nodes := g.site, g.nodesOf(i)
	if err := s.SetEndpoints(ctx, g.namespace, serviceName(i), nodes...); err != nil {
		return err
	}
	return s.addServed(ctx, g.service(i), nodes[0], timingsFor(s.groupRound).LeaseDuration)
}

// changeEndpoints takes an endpoint away from a few Local Services in turn, and then puts each back. It is never
// the holder's, so placement's input changes and nothing has to move.
func (g *group) changeEndpoints(ctx context.Context, turn int) error {
	const servicesInTurn = 5
	i := 2 * (turn % servicesInTurn)
	return g.site.SetEndpoints(ctx, g.namespace, serviceName(i), g.nodesOf(i)[:2+turn/servicesInTurn%2]...)
}

// duringChurn runs do while the group's endpoints keep changing.
func (g *group) duringChurn(ctx context.Context, do func() error) error {
	churning, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		var err error
		for turn := 0; err == nil && bed.Sleep(churning, churnSpacing) == nil; turn++ {
			err = g.changeEndpoints(ctx, turn)
		}
		ended <- err
	}()
	err := do()
	stop()
	return errors.Join(err, <-ended)
}

func (g *group) endSpread(ctx context.Context) error {
	return inParallel(ctx, g.services, func(ctx context.Context, i int) error {
		return g.site.UpdateService(ctx, g.namespace, serviceName(i), func(service *corev1.Service) {
			delete(service.Annotations, spreadKey)
		})
	})
}
