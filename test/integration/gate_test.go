package integration

import (
	"os"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// claim writes a holder as kube-vip would.
func (s *site) claim(name, holder string, dryRun ...string) error {
	return s.claimAs(name, s.name(holder), dryRun...)
}

func (s *site) claimAs(name, identity string, dryRun ...string) error {
	lease := s.lease(name)
	lease.Namespace, lease.Name = s.namespace, name
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &identity, LeaseDurationSeconds: ptr.To[int32](5), RenewTime: ptr.To(metav1.NowMicro()),
	}
	if lease.UID == "" {
		return s.Client.Create(s.Context(), lease, &client.CreateOptions{DryRun: dryRun})
	}
	return s.Client.Update(s.Context(), lease, &client.UpdateOptions{DryRun: dryRun})
}

// admits waits until the gate lets exactly these nodes claim a Lease. Dry runs do not start its time limit.
func (s *site) admits(lease, want string) {
	s.Helper()
	s.Eventually(func() error {
		var admitted []string
		for _, node := range []string{"n1", "n2", "n3"} {
			if err := s.claim(lease, node, metav1.DryRunAll); err == nil {
				admitted = append(admitted, node)
			} else if !strings.Contains(err.Error(), "is kept for node") {
				return err
			}
		}
		return bedtest.Equal("admitted", s.short(admitted...), want)
	})
}

func TestTheGate(t *testing.T) {
	s := ownSite(t)
	webhook := s.product(s.StartWebhook(t.Context()))
	const lease = "kubevip-web"
	s.admits(lease, "n1 n2 n3") // the Service is unknown
	s.addPods("web", "n1", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2, n1"})
	s.admits(lease, "n3")
	s.Must(s.claim(lease, "stranger", metav1.DryRunAll))

	t.Log("a claim gets through once the choice has had its pickup window")
	began := time.Now()
	s.Eventually(func() error { return s.claim(lease, "n1") })
	if waited := time.Since(began); waited < 2200*time.Millisecond {
		t.Errorf("the gate opened after %v", waited)
	}

	t.Log("expired under a node, released, and under a placeholder")
	s.admits(lease, "n1 n2 n3")
	s.Must(s.claim(lease, ""))
	s.admits(lease, "n1 n3")
	s.setReady("web-n1", false)
	s.admits(lease, "n3")
	s.Must(s.claim(lease, "kube-vip-balancer:n2"))
	s.admits(lease, "n2")

	t.Log("renewals, releases, heartbeats and other elections never reach it")
	s.Must(s.claim(lease, "n2"))
	calls := func() float64 { return s.Metric(webhook, "admission_verdicts_total") }
	before := calls()
	s.Must(s.claim(lease, "n2"))
	s.Must(s.claim(lease, ""))
	s.Must(s.claim("some-controller", "n1"))
	s.Must(s.claim("some-controller", "n2"))
	s.Must(s.nodes["n1"].Revive(t.Context()))
	s.addService(bed.ServiceSpec{Name: "plain"})
	s.annotate("web", vipHost, "n2")
	s.Must(bedtest.Equal("calls", calls(), before))
	s.Must(bedtest.Equal("refused", s.claim(lease, "n1") != nil, true))
	s.Must(bedtest.Equal("calls", calls(), before+1))

	t.Run("a new Lease is gated anew", func(t *testing.T) {
		s := *s
		s.TB = t
		const lease = "kubevip-again"
		s.addService(bed.ServiceSpec{Name: "again", App: "web", Priority: "n3, n2"})
		s.admits(lease, "n3")
		s.Eventually(func() error { return s.claim(lease, "n2") })
		s.Must(s.Client.Delete(t.Context(), s.lease(lease)))
		if err := s.claim(lease, "n2"); err == nil || !strings.Contains(err.Error(), "is kept for node") {
			t.Errorf("got %v, want the claim denied", err)
		}
	})

	t.Log("a balancer in dry run opens it")
	s.product(s.StartBalancer(t.Context(), "--dry-run"))
	s.admits(lease, "n1 n2 n3")
}

func TestTheManifestMatchesTheKeysThatTheValidatorJudges(t *testing.T) {
	manifest, err := os.ReadFile("../../manifests/install.yaml")
	if err != nil || !strings.Contains(string(manifest), "key.matches('"+placement.KeyPattern+"')") {
		t.Errorf("the match condition lacks placement.KeyPattern (%v)", err)
	}
}
