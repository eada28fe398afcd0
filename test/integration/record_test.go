package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// editRecord overwrites fields of the record of "web", and returns the new text.
func (s *site) editRecord(fields map[string]any) (text string) {
	s.Helper()
	s.Eventually(func() error {
		lease, stored := s.lease("kubevip-web"), map[string]any{}
		s.Must(json.Unmarshal([]byte(lease.Annotations[bed.RecordAnnotation]), &stored))
		maps.Copy(stored, fields)
		edited, err := json.Marshal(stored)
		s.Must(err)
		text = string(edited)
		lease.Annotations[bed.RecordAnnotation] = text
		return s.Client.Update(s.Context(), lease)
	})
	return text
}

func TestALeaseWithALaterRecordVersionIsNeverWritten(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "manual")
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.setReady("web-n3", true)
	s.getsEvent("web", "FailbackHeld", "stays on n2")

	later := s.editRecord(map[string]any{"v": 2, "future": map[string]any{"field": 1}})
	untouched := func() error {
		return bedtest.Equal("record", s.lease("kubevip-web").Annotations[bed.RecordAnnotation], later)
	}
	s.Eventually(func() error {
		s.Must(untouched())
		return bedtest.Equal("Warnings", len(s.notes("web", "UnknownRecordVersion")), 1)
	})
	// Until the product has seen the edit it may attempt a write, which its precondition fails.
	seen := time.Now()

	command := s.start("failback web -n " + s.namespace)
	if command.cmd.Wait() == nil {
		t.Errorf("failback succeeded: %s", command.text())
	}
	s.annotate("web", priority, s.name("n1, n3"))
	s.Throughout(3*time.Second, untouched)

	t.Log("kube-vip alone still moves the VIP")
	s.setReady("web-n3", false)
	s.setReady("web-n2", false)
	s.Eventually(s.isOn("web", "n1"))

	s.optOut("web")
	s.Throughout(3*time.Second, untouched)
	s.wroteNoLease(seen)
	events := s.events("web", "UnknownRecordVersion")
	if len(events) != 1 || events[0].Type != corev1.EventTypeWarning || events[0].Series != nil {
		t.Errorf("got %v, want one Warning, once", events)
	}
}

func TestABadRecordIsReplacedAndTheVIPStillFailsOver(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]struct {
		duration int
		kind     string
	}{
		"negative duration": {-5, "Failover"},
		"unknown kind":      {12, "Teleport"},
	} {
		t.Run(name, func(t *testing.T) {
			s := sharedSite(t)
			isSound := func(service string) func() error {
				return func() error {
					if record := s.record(service); record.DurationSeconds < 0 || record.Move.Kind == "Teleport" {
						return fmt.Errorf("the record is still %+v", record)
					}
					return nil
				}
			}
			written := metav1.NowMicro()
			fields := map[string]any{"v": 1, "durationSeconds": bad.duration, "move": map[string]any{
				"kind": bad.kind, "reason": "NoReadyEndpoint", "from": s.name("n1"), "to": s.name("n3"),
				"started": written, "stamp": written,
			}}
			s.web()
			s.editRecord(fields)
			s.Eventually(isSound("web"))

			t.Log("a Lease that is first seen in mid-move to a failed node, and that would not run out within the test")
			s.addService(bed.ServiceSpec{Name: "stuck", Priority: "n3, n2"})
			// The balancer removes the record from a Lease whose Service it does not know.
			s.MetricBecomes(common.balancer, 1, "vip_unheld", "namespace", s.namespace, "service", "stuck")
			record, err := json.Marshal(fields)
			s.Must(err)
			s.Must(s.Client.Create(t.Context(), &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: s.namespace, Name: "kubevip-stuck", Annotations: pairs(bed.RecordAnnotation, string(record)),
				},
				Spec: coordinationv1.LeaseSpec{
					HolderIdentity: ptr.To(s.name("n3")), LeaseDurationSeconds: ptr.To[int32](300), RenewTime: &written,
				},
			}))
			s.addPods("stuck", "n2")
			s.settlesOn("stuck", "n2")
			s.Must(isSound("stuck")(), bedtest.Equal("failed writes", len(s.notes("stuck", "WriteFailed")), 0))
		})
	}
}
