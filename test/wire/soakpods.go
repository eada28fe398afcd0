//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

// The soak's faults of pods. All but a drain strike half of the Services.

func podFault(name string, play func(*soak, context.Context, fault, func() error) error) faultKind {
	return faultKind{
		name: name, least: shortDrain, most: 40 * time.Second, onOneNode: true,
		takes: []part{podsPart}, needsAtStart: wayToAPI, needsAtEnd: wayToAPI, play: play,
	}
}

func (s *soak) podsFail(ctx context.Context, f fault, hold func() error) error {
	return errors.Join(s.setReady(ctx, f, false), hold(), s.setReady(ctx, f, true))
}

func (s *soak) podsFlap(ctx context.Context, f fault, hold func() error) (err error) {
	for at := f.from; at+flapTime <= f.to && err == nil; at += 2 * flapTime {
		err = errors.Join(s.sleepUntil(ctx, at), s.setReady(ctx, f, false),
			s.sleepUntil(ctx, at+flapTime), s.setReady(ctx, f, true))
	}
	return errors.Join(err, hold())
}

// podsRollAway has them serve on for a short drain, as they terminate. In the end new ones come to the node.
func (s *soak) podsRollAway(ctx context.Context, f fault, hold func() error) error {
	return errors.Join(
		s.terminatePods(ctx, f), s.sleepUntil(ctx, f.from+shortDrain),
		s.eachService(ctx, f.services, func(service *service) error {
			s.setServing(service, f.node, false)
			return nil
		}),
		hold(), s.renewPods(ctx, f),
	)
}

// podsRollInPlace leaves the node a ready pod throughout.
func (s *soak) podsRollInPlace(ctx context.Context, f fault, hold func() error) error {
	interim := func(service *service) string { return service.podOn(f.node) + "-interim" }
	return errors.Join(
		s.eachService(ctx, f.services, func(service *service) error {
			return s.replacePod(ctx, service, interim(service), f.node)
		}),
		s.terminatePods(ctx, f), hold(), s.renewPods(ctx, f),
		s.eachService(ctx, f.services, func(service *service) error {
			return s.bed.DeletePod(ctx, s.namespace, interim(service))
		}),
	)
}

// drain does what kubectl drain does, to pods that exit at SIGTERM.
func (s *soak) drain(ctx context.Context, f fault, hold func() error) error {
	cordon := func(on bool) error {
		return s.updateNode(ctx, f.node, func(node *corev1.Node) { node.Spec.Unschedulable = on })
	}
	f.services = nil
	for i := range s.services {
		f.services = append(f.services, i)
	}
	return errors.Join(
		cordon(true),
		s.eachService(ctx, f.services, func(service *service) error {
			s.setServing(service, f.node, false)
			return s.bed.DeletePod(ctx, s.namespace, service.podOn(f.node))
		}),
		hold(), cordon(false), s.renewPods(ctx, f),
	)
}

func (s *soak) setReady(ctx context.Context, f fault, ready bool) error {
	return s.eachService(ctx, f.services, func(service *service) error {
		s.setServing(service, f.node, ready)
		return s.bed.SetPodReady(ctx, s.namespace, service.podOn(f.node), ready)
	})
}

func (s *soak) terminatePods(ctx context.Context, f fault) error {
	return s.eachService(ctx, f.services, func(service *service) error {
		return s.bed.TerminatePod(ctx, s.namespace, service.podOn(f.node))
	})
}

func (s *soak) renewPods(ctx context.Context, f fault) error {
	return s.eachService(ctx, f.services, func(service *service) error {
		s.setServing(service, f.node, true)
		return s.replacePod(ctx, service, service.podOn(f.node), f.node)
	})
}

func (s *soak) replacePod(ctx context.Context, service *service, name, node string) error {
	return errors.Join(s.bed.DeletePod(ctx, s.namespace, name), s.addPod(ctx, service, name, node))
}

// eachService paces its writes, as a controller would. They overlap, so that a slow API server delays a fault little.
func (s *soak) eachService(ctx context.Context, indexes []int, write func(*service) error) error {
	const pace, mostAtOnce = 20 * time.Millisecond, 10
	var writing errgroup.Group
	writing.SetLimit(mostAtOnce)
	for _, i := range indexes {
		writing.Go(func() error { return persist(ctx, func() error { return write(s.services[i]) }) })
		time.Sleep(pace)
	}
	return writing.Wait()
}
