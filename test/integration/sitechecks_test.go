package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func (s *site) record(service string) bed.Record {
	s.Helper()
	record, err := s.Record(s.Context(), s.namespace, service)
	s.Must(err)
	return record
}

func (s *site) requestsSince(since time.Time) []bed.Request {
	s.Helper()
	requests, err := s.ProductRequests(since)
	s.Must(err)
	return requests
}

func (s *site) wroteNoLease(since time.Time) {
	s.Helper()
	for _, request := range s.requestsSince(since) {
		if request.IsWrite() && request.Resource == "leases" && request.Namespace == s.namespace {
			s.Errorf("the product wrote a Lease: %v", request)
		}
	}
}

// lease returns an empty one if there is none.
func (s *site) lease(name string) *coordinationv1.Lease {
	s.Helper()
	lease := &coordinationv1.Lease{}
	s.Must(client.IgnoreNotFound(s.Client.Get(s.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, lease)))
	return lease
}

// isOn asks the network, not the Lease.
func (s *site) isOn(service, node string) func() error {
	return func() error {
		return bedtest.Equal("nodes with the VIP of "+service, s.short(s.segment.Holders(s.vips[service])...), node)
	}
}

// settlesOn also waits until the node has the Lease for good, and the balancer has noted that.
func (s *site) settlesOn(service, node string) {
	s.Helper()
	s.Eventually(s.isOn(service, node))
	s.Eventually(s.noLeaseIsBeingReleased)
	s.Eventually(s.holderIs(service, node))
	s.Eventually(func() error {
		record, err := s.Record(s.Context(), s.namespace, service)
		return errors.Join(err, bedtest.Equal("the node that "+service+" settled on", s.short(record.Settled.Node), node))
	})
	s.startPath(service)
}

// noLeaseIsBeingReleased matters because client-go's release blanks a Lease even if another node has taken it since.
func (s *site) noLeaseIsBeingReleased() error {
	for node, kubeVip := range s.kubeVips {
		if kubeVip.IsReleasing() {
			return fmt.Errorf("kube-vip on %s is still releasing a Lease", node)
		}
	}
	return nil
}

func (s *site) startPath(service string) {
	if _, started := s.pathStart[service]; !started {
		s.pathStart[service] = len(s.segment.Path(s.vips[service])) - 1
	}
}

func (s *site) tookPath(service, path string) {
	s.Helper()
	s.Must(bedtest.Equal("path of "+service, s.short(s.segment.Path(s.vips[service])[s.pathStart[service]:]...), path))
}

func (s *site) holderIs(service, holder string) func() error {
	return func() error {
		got, err := s.LeaseHolder(s.Context(), s.namespace, service)
		if err != nil {
			return err
		}
		return bedtest.Equal("holder of "+service, s.short(got), holder)
	}
}

// events returns a Service's Events with one reason, and notes their notes.
func (s *site) events(service, reason string) []eventsv1.Event {
	s.Helper()
	events, err := s.ServiceEvents(s.Context(), s.namespace, service)
	s.Must(err)
	return slices.DeleteFunc(events, func(event eventsv1.Event) bool { return event.Reason != reason })
}

func (s *site) notes(service, reason string) (notes []string) {
	s.Helper()
	for _, event := range s.events(service, reason) {
		notes = append(notes, s.short(event.Note))
	}
	return notes
}

func (s *site) getsEvent(service, reason, words string) {
	s.Helper()
	s.Eventually(func() error {
		notes := strings.Join(s.notes(service, reason), "\n")
		what := fmt.Sprintf("%q among the %s Events %q", words, reason, notes)
		return bedtest.Equal(what, strings.Contains(notes, words), true)
	})
}
