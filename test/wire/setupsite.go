//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A site is a trial whose nodes are set up in some way of their own, and which puts them back when it ends.
type site struct {
	*trial
	undo []func() error
	// bystanders are addresses that are none of the product's business, and the node that has each.
	bystanders map[netip.Addr]string
}

type siteScript func(context.Context, *site) error

// onSite takes the steps in turn, and then checks that no bystander has come to harm.
func onSite(steps ...siteScript) script {
	return func(ctx context.Context, t *trial) (err error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		s := &site{trial: t, bystanders: map[netip.Addr]string{}}
		defer func() { err = errors.Join(err, t.checkProcesses(), s.restore()) }()
		for _, n := range t.nodes {
			s.watchBystander(ctx, n.address, n.name)
		}
		for _, step := range steps {
			if err := step(ctx, s); err != nil {
				return err
			}
		}
		return s.checkBystanders()
	}
}

func (s *site) later(undo func() error) { s.undo = append(s.undo, undo) }

func (s *site) restore() (err error) {
	for _, n := range s.nodes {
		n.killAgent()
		n.killKubeVIP()
	}
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	// Some hardware addresses have gone.
	const flush = "neighbour flush all"
	return errors.Join(err, ip(flush), s.client.ip(flush), s.eachNode(func(n *node) error { return n.ip(flush) }))
}

func (s *site) eachNode(do func(*node) error) (err error) {
	for _, name := range nodeNames {
		err = errors.Join(err, do(s.nodes[name]))
	}
	return err
}

func (s *site) watchBystander(ctx context.Context, address netip.Addr, node string) {
	s.bystanders[address] = node
	s.recorder.forget(address)
	s.prober.watch(ctx, address)
}

func (s *site) checkBystanders() (err error) {
	for address, node := range s.bystanders {
		s.recorder.with(address, func(h *history) {
			isOther := func(taker string) bool { return taker != node }
			if !slices.Equal(h.holders(), []string{node}) || slices.ContainsFunc(h.path(s.window), isOther) {
				err = errors.Join(err, fmt.Errorf("%s has not stayed on %s alone:\n%s", address, node, h.timeline(s.window)))
			}
		})
	}
	return err
}

// ip runs commands of the program ip, one a line, in the calling thread's namespace.
func ip(commands string) error {
	command := exec.Command("ip", "-batch", "-")
	command.Stdin = strings.NewReader(commands + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}

func (h *host) ip(commands string) error { return h.inside(func() error { return ip(commands) }) }

// change runs commands of ip on a host, and others when the trial ends.
func (s *site) change(h *host, do, undo string) error {
	s.later(func() error { return h.ip(undo) })
	return h.ip(do)
}

// tune sets a sysctl of net.ipv4.conf on every node.
func tune(name, value string) siteScript {
	path := "/proc/sys/net/ipv4/conf/" + name
	return func(_ context.Context, s *site) error {
		return s.eachNode(func(n *node) error {
			return n.inside(func() error {
				before, err := os.ReadFile(path)
				s.later(func() error { return n.inside(func() error { return os.WriteFile(path, before, 0o600) }) })
				return errors.Join(err, os.WriteFile(path, []byte(value), 0o600))
			})
		})
	}
}

// withoutLocalRoute leaves a node only the VIPs that are on its interfaces. With the suite's route for the whole
// range, a kernel at its defaults would answer ARP for all of them.
func withoutLocalRoute(_ context.Context, s *site) error {
	route := fmt.Sprintf("local %s dev lo table local", vipRange)
	return s.eachNode(func(n *node) error { return s.change(n.host, "route delete "+route, "route add "+route) })
}

// kubeVIPHas changes a setting of every kube-vip. An empty value unsets it.
func kubeVIPHas(name, value string) siteScript {
	return func(_ context.Context, s *site) error {
		for _, n := range s.nodes {
			n.kubeVIPSpec.Env[name] = value
		}
		return nil
	}
}

// ledByN1 starts a stock kube-vip, whose leader has every address and is the last choice for each. It returns with
// the address of a Service that has not opted in among the bystanders.
func ledByN1(ctx context.Context, s *site) error {
	err := kubeVIPHas("svc_election", "")(ctx, s)
	for _, name := range []string{"plndr-svcs-lock", "plndr-cp-lock"} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
		err = errors.Join(err, client.IgnoreNotFound(s.bed.Client.Delete(ctx, lease)))
	}
	if err := errors.Join(err, s.startWithCanary(ctx, s.nodes[n1])); err != nil {
		return err
	}
	unmanaged := vipAddress(s.number, firstSpare)
	s.watchBystander(ctx, unmanaged, n1)
	_, err = s.bed.AddService(ctx, bed.ServiceSpec{
		Namespace: s.namespace, Name: "unmanaged", VIP: unmanaged.String(), App: canaryOn(n1).name,
	})
	return errors.Join(err, s.startUntilConnected(ctx, s.nodes[n2]), s.startUntilConnected(ctx, s.nodes[n3]))
}

// firstSpare is the first of a trial's addresses that neither its Services nor its canaries have.
const firstSpare = maxServices + 10

// electedPerService starts kube-vip as the rest of the suite has it.
func electedPerService(ctx context.Context, s *site) error {
	return s.startKubeVIP(ctx, nodeNames...)
}

func servicesCreated(ctx context.Context, s *site) error {
	return s.staggered(ctx, 0, func(of *service) error {
		of.created = time.Now()
		return s.createService(ctx, of)
	})
}

// placed creates the Services, and waits until the agents have them on n3.
func placed(ctx context.Context, s *site) error {
	if err := servicesCreated(ctx, s); err != nil {
		return err
	}
	return s.awaitRestOnN3(ctx)
}

func evacuated(ctx context.Context, s *site) error { return evacuates(ctx, s.trial) }

func n3Dies(ctx context.Context, s *site) error {
	delete(s.bystanders, s.nodes[n3].address)
	return takenOver(ctx, s.trial)
}
