package upgrade

import (
	"errors"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func TestAgentsComeWithAnUpgradeAndGoWithARollback(t *testing.T) {
	fromEachRelease(t, agentsComeAndGo)
}

func agentsComeAndGo(t *testing.T, previous bedtest.Release) {
	const atRest = "at-rest"
	s := newSite(t)
	s.addNode(a, timings)
	s.addNode(b, timings)
	s.run(previous)
	s.addService(atRest, "immediate", a, b)
	s.addService(held, "manual", a, b)
	s.setEndpoints(held, b)
	s.settlesOn(held, b)
	s.holdFailback()

	changes := len(s.segment.History(s.vips[atRest])) + len(s.segment.History(s.vips[held]))
	s.Must(s.balancer.Stop(), s.webhook.Stop())
	s.run(thisBuild)
	var agents []*standin.Agent
	for _, node := range s.nodes {
		agent, err := node.StartAgent(s.Context(), &s.segment, bed.AgentSpec{})
		s.Must(err)
		agents = append(agents, agent)
	}
	s.agentAnnounces(atRest, a)
	s.agentAnnounces(held, b)
	s.Must(bedtest.Equal("the changes of who has a VIP",
		len(s.segment.History(s.vips[atRest]))+len(s.segment.History(s.vips[held])), changes))

	t.Log("the agents move a VIP, and the previous release finds it there")
	s.setEndpoints(atRest, b)
	s.agentAnnounces(atRest, b)
	s.Must(s.balancer.Stop(), s.webhook.Stop())
	for _, agent := range agents {
		agent.Kill()
	}
	s.run(previous)
	s.settlesOn(atRest, b)
	s.setEndpoints(atRest, a, b)
	s.settlesOn(atRest, a)
	s.Must(bedtest.Differs([]string{a, b}, s.segment.Path(s.vips[held])))
}

func (s *site) agentAnnounces(service, node string) {
	s.Helper()
	s.isAssigned(service, node)
	s.Eventually(func() error {
		assignment, err := s.Assignment(s.Context(), s.vips[service])
		return errors.Join(err, bedtest.Equal("the announcer of "+service, assignment.Spec.AnnouncedBy, v1alpha1.Agent))
	})
}
