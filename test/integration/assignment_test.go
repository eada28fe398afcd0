package integration

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// assigned sums up an assignment, with the site's short node names.
type assigned struct {
	Holder, Standby, Preferred string
	Ready                      bool
}

// isAssigned waits until the assignment of a Service's VIP is as wanted, and returns it.
func (s *site) isAssigned(service string, want assigned) (assignment *v1alpha1.VIPAssignment) {
	s.Helper()
	s.Eventually(func() (err error) {
		assignment, err = s.Assignment(s.Context(), s.vips[service])
		if err != nil {
			return err
		}
		return bedtest.Differs(want, assigned{
			Holder:    s.short(assignment.Spec.Holder),
			Standby:   s.short(assignment.Spec.Standby),
			Preferred: s.short(assignment.Status.PreferredNode),
			Ready:     meta.IsStatusConditionTrue(assignment.Status.Conditions, "Ready"),
		})
	})
	return assignment
}

// atRest is the assignment of s.web() before any fault.
var atRest = assigned{Holder: "n3", Standby: "n2", Preferred: "n3", Ready: true}

func (s *site) movesOf(assignment *v1alpha1.VIPAssignment) (moves []string) {
	for _, move := range assignment.Status.Moves {
		moves = append(moves, s.short(move.Kind, move.From, move.To, move.Reason))
	}
	return moves
}

// assignmentsAre waits until the site's assignments, each as "name [addresses] [Services]", are just these.
func (s *site) assignmentsAre(want ...string) {
	s.Helper()
	s.Eventually(func() error {
		var list v1alpha1.VIPAssignmentList
		s.Must(s.Client.List(s.Context(), &list))
		var got []string
		for _, assignment := range list.Items {
			var services []string
			for _, service := range assignment.Spec.Services {
				if service.Namespace == s.namespace {
					services = append(services, service.Name)
				}
			}
			slices.Sort(services)
			if len(services) > 0 {
				got = append(got, fmt.Sprint(assignment.Name, " ", assignment.Spec.Addresses, " ", services))
			}
		}
		return bedtest.Differs(slices.Sorted(slices.Values(want)), got)
	})
}

func TestAnAssignmentFollowsAFailoverAndAFailback(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "manual")
	vip := s.vips["web"]
	start := s.isAssigned("web", atRest)
	s.assignmentsAre(fmt.Sprintf("%s [%[1]s] [web]", vip))

	s.failPod("web", "n3")
	failedOver := s.isAssigned("web", assigned{Holder: "n2", Standby: "n1", Preferred: "n2", Ready: true})
	s.Must(s.isOn("web", "n2")())
	s.setReady("web-n3", true)
	held := s.isAssigned("web", assigned{Holder: "n2", Standby: "n3", Preferred: "n3", Ready: true})
	s.Must(
		bedtest.Equal("former holder", s.short(failedOver.Spec.FormerHolder), "n3"),
		bedtest.Equal("a move changes the epoch", failedOver.Spec.Epoch != start.Spec.Epoch, true),
		bedtest.Equal("epoch without a move", held.Spec.Epoch, failedOver.Spec.Epoch),
		bedtest.Equal("says why it is not on the preferred node", held.Status.Message != "", true),
	)

	table, err := s.AssignmentTable(t.Context())
	s.Must(err)
	for _, line := range []string{
		`NAME +ADDRESS +SERVICES +HOLDER +STANDBY +PREFERRED +READY +LAST MOVE`,
		fmt.Sprintf(`%s +%[1]s +(%s/)?web +n2 +n3 +n3 +True +\d\w+`, regexp.QuoteMeta(vip), s.namespace),
	} {
		if !regexp.MustCompile("(?m)^" + line + "$").MatchString(s.short(table)) {
			t.Errorf("no line matches %s:\n%s", line, table)
		}
	}

	s.annotate("web", failback, "immediate")
	s.isAssigned("web", assigned{Holder: "n2", Standby: "n3", Preferred: "n3", Ready: false})
	returned := s.isAssigned("web", atRest)
	s.Must(s.isOn("web", "n3")())
	moves := []string{"Handover n2 n3 LowerPriority", "Failover n3 n2 NoReadyEndpoint"}
	s.Must(bedtest.Differs(append(moves, s.movesOf(start)...), s.movesOf(returned)))

	for node := range s.nodes {
		s.setReady("web-"+node, false)
	}
	s.isAssigned("web", assigned{})
}

func TestAnAssignmentKeepsItsLastTwentyMoves(t *testing.T) {
	s := sharedSite(t)
	s.web()
	var earlier []string
	s.Eventually(func() error {
		assignment := s.isAssigned("web", atRest)
		assignment.Status.Moves = nil
		for i := range 20 {
			assignment.Status.Moves = append(assignment.Status.Moves, v1alpha1.Move{
				Time: metav1.NewTime(time.Now().Add(-time.Duration(i+1) * time.Hour)),
				From: fmt.Sprint("old-", i+1), To: fmt.Sprint("old-", i), Kind: "Handover",
			})
		}
		earlier = s.movesOf(assignment)
		return s.Client.Update(t.Context(), assignment)
	})
	s.failPod("web", "n3")
	moved := s.isAssigned("web", assigned{Holder: "n2", Standby: "n1", Preferred: "n2", Ready: true})
	s.Must(bedtest.Differs(append([]string{"Failover n3 n2 NoReadyEndpoint"}, earlier[:19]...), s.movesOf(moved)))
}

func TestEachManagedVIPHasOneAssignmentForAsLongAsItIsManaged(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n1", "n2", "n3")
	// No kube-vip serves this one, so its address never reaches its status.
	s.addService(bed.ServiceSpec{Name: "unserved", Priority: "n3"})
	s.addService(bed.ServiceSpec{Name: "plain", App: "web"})
	s.Eventually(func() error { return bedtest.Equal("holders", len(s.segment.Holders(s.vips["plain"])), 1) })
	first, second, shared := newAddress(), newAddress(), newAddress()
	s.addService(bed.ServiceSpec{Name: "two", App: "web", Priority: "n3", VIP: first + "," + second})
	s.addService(bed.ServiceSpec{Name: "tcp", App: "web", Priority: "n3", VIP: shared})
	s.addService(bed.ServiceSpec{Name: "udp", App: "web", Priority: "n3", VIP: shared})
	ofTwo := fmt.Sprintf("%s [%[1]s %s] [two]", first, second)
	s.assignmentsAre(ofTwo, fmt.Sprintf("%s [%[1]s] [tcp udp]", shared))

	s.deleteService("tcp")
	s.assignmentsAre(ofTwo, fmt.Sprintf("%s [%[1]s] [udp]", shared))
	s.deleteService("udp")
	s.assignmentsAre(ofTwo)
	s.optOut("two")
	s.assignmentsAre()
	for _, address := range []string{first, shared} {
		if _, err := s.Assignment(t.Context(), address); !apierrors.IsNotFound(err) {
			t.Errorf("the assignment of %s: got %v, want none", address, err)
		}
	}
}

func TestDeletedAssignmentsAreRebuiltAndNothingMoves(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "manual")
	s.addService(bed.ServiceSpec{Name: "other", App: "web", Priority: "n1, n2"})
	s.settlesOn("other", "n1")
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.setReady("web-n3", true)
	wanted := map[string]assigned{
		"web":   {Holder: "n2", Standby: "n3", Preferred: "n3", Ready: true},
		"other": {Holder: "n1", Standby: "n2", Preferred: "n1", Ready: true},
	}
	deleted := map[string]*v1alpha1.VIPAssignment{}
	for service, want := range wanted {
		deleted[service] = s.isAssigned(service, want)
	}

	// Only the site's own, because the other tests share the cluster.
	since := time.Now()
	for _, assignment := range deleted {
		s.Must(s.Client.Delete(t.Context(), assignment))
	}
	for service, want := range wanted {
		rebuilt := s.isAssigned(service, want)
		s.Must(bedtest.Equal("is new", rebuilt.UID != deleted[service].UID, true), bedtest.Differs(nil, s.movesOf(rebuilt)))
	}
	s.Throughout(3*time.Second, s.holderIs("web", "n2"))
	s.wroteNoLease(since)
	s.tookPath("web", "n3 n2")
	s.tookPath("other", "n1")
}
