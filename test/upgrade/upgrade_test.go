package upgrade

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// The Services, each named after the state that the previous release leaves it in.
const (
	held       = "failback-held"
	pending    = "failback-pending"
	passedOver = "node-passed-over"
	silent     = "node-silent"
	handover   = "handover-under-way"
)

// The nodes. Nothing is wrong with a and b.
const a, b, deaf, dead, slow = "a", "b", "deaf", "dead", "slow"

func TestUpgradeHonoursWhatEachReleaseStored(t *testing.T) {
	fromEachRelease(t, upgradeHonoursWhatWasStored)
}

func upgradeHonoursWhatWasStored(t *testing.T, previous bedtest.Release) {
	s := newSite(t)
	for _, node := range []string{a, b, deaf, dead} {
		s.addNode(node, timings)
	}
	s.addNode(slow, slowTimings)
	s.run(previous)
	s.bringAboutEachState()

	s.Must(s.balancer.Stop(), s.webhook.Stop())
	s.Must(s.holderIs(handover, "kube-vip-balancer:"+b)(), s.holderIs(pending, b)(), s.holderIs(passedOver, b)())
	stored, pathLength := map[string]bed.Record{}, map[string]int{}
	for service, vip := range s.vips {
		stored[service], pathLength[service] = s.record(service), len(s.segment.Path(vip))
	}
	s.run(thisBuild)

	// The due time would be written anew if the delay had started again.
	s.Eventually(func() error {
		record := s.record(pending)
		if record.Move.Kind == "Handover" {
			return nil
		}
		s.Must(bedtest.Differs(stored[pending].Failback, record.Failback))
		return errors.New("the pending failback has not begun")
	})
	ends := map[string]string{held: b, silent: b, pending: a, passedOver: deaf, handover: b}
	for service, node := range ends {
		s.settlesOn(service, node)
		s.isAssigned(service, node)
	}

	paths := map[string][]string{held: nil, silent: nil, pending: {a}, passedOver: {deaf}, handover: {b}}
	for service, path := range paths {
		if err := bedtest.Differs(path, s.segment.Path(s.vips[service])[pathLength[service]:]); err != nil {
			t.Errorf("the moves of %s since the upgrade: %v", service, err)
		}
	}
	before, after := stored[handover].Move, s.record(handover).Move
	s.Must(
		bedtest.Differs(stored[held], s.record(held)),
		bedtest.Differs(stored[silent], s.record(silent)),
		s.isSilent(dead)(),
		notBefore("the failback", s.record(pending).Move.Started, stored[pending].Failback.At),
		notBefore("the retry", s.record(passedOver).Move.Started, stored[passedOver].PassedOver[deaf].Until),
		bedtest.Differs(before.Started, after.Started),
		notBefore("the handover's last write", after.Stamp, before.SwitchAt),
		bedtest.Equal("Events about the handover", s.countEvents(handover, "Handover"), 1),
	)
}

// bringAboutEachState leaves for last the states that pass by themselves.
func (s *site) bringAboutEachState() {
	s.addService(held, "manual", a, b)
	s.addService(silent, "immediate", dead, b)
	s.addService(pending, "35s", a, b)
	s.addService(passedOver, "immediate", a, deaf, b)
	s.addService(handover, "immediate", slow, b)

	s.Must(s.nodes[dead].Die())
	for _, service := range []string{held, pending} {
		s.setEndpoints(service, b)
		s.settlesOn(service, b)
	}
	s.settlesOn(silent, b)
	s.Eventually(s.isSilent(dead))
	s.holdFailback()

	s.setEndpoints(pending, a, b)
	s.Eventually(func() error { return bedtest.Equal("the awaited node", s.record(pending).Failback.Node, a) })

	// Its kube-vip recovers without a restart, so only the record keeps the VIP from it.
	s.kubeVips[deaf].CutOff()
	s.setEndpoints(passedOver, deaf, b)
	s.settlesOn(passedOver, b)
	s.Must(bedtest.Equal("why it is passed over", s.record(passedOver).PassedOver[deaf].Reason, "FailedPickup"))
	s.kubeVips[deaf].Reconnect()

	s.Must(s.UpdateService(s.Context(), namespace, handover, func(service *corev1.Service) {
		service.Annotations[bed.PriorityAnnotation] = b + ", " + slow
	}))
	s.Eventually(s.holderIs(handover, "kube-vip-balancer:"+b))
	s.Eventually(func() error { return bedtest.Equal("Handover Events", s.countEvents(handover, "Handover"), 1) })
}

func (s *site) holdFailback() {
	s.setEndpoints(held, a, b)
	s.Eventually(func() error { return bedtest.Equal("FailbackHeld Events", s.countEvents(held, "FailbackHeld"), 1) })
}

func (s *site) isAssigned(service, node string) {
	s.Helper()
	s.Eventually(func() error {
		assignment, err := s.Assignment(s.Context(), s.vips[service])
		return errors.Join(err,
			bedtest.Equal("the assigned holder of "+service, assignment.Spec.Holder, node),
			bedtest.Equal("Ready", meta.IsStatusConditionTrue(assignment.Status.Conditions, "Ready"), true))
	})
}

func notBefore(what string, happened, due time.Time) error {
	if happened.Before(due) {
		return fmt.Errorf("%s came at %v, before the stored %v", what, happened, due)
	}
	return nil
}
